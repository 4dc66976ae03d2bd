\set ECHO none
\i sql/support/setup.sql
SELECT plan(13);

SELECT benchprobe.empty(300) \g /dev/null
BEGIN;
SELECT is(benchprobe.flush(), 1::bigint, 'flush writes the record');
ROLLBACK;
SELECT is_empty('TABLE benchprobe.backend_timing', 'a rolled-back flush leaves no row');
SELECT is(iterations, 300::bigint, 'and loses nothing') FROM benchprobe.summary;
SELECT benchprobe.flush() \g /dev/null
SELECT is(benchprobe.flush(), 0::bigint, 'a repeated flush changes nothing');
SELECT benchprobe.empty(200) \g /dev/null
SELECT is(iterations, 500::bigint, 'the live record covers its row') FROM benchprobe.summary;
SELECT benchprobe.flush() \g /dev/null
SELECT results_eq('SELECT pid, iterations FROM benchprobe.backend_timing',
                  'SELECT pg_backend_pid(), 500::bigint', 'a later flush updates the row');

SELECT cmp_ok((benchprobe.sample(pg_backend_pid())).rss_anon_bytes, '>', 0::bigint, 'sample reads a backend');
SELECT is(count(*), 1::bigint, 'and keeps what it read') FROM benchprobe.memory_sample WHERE probe IS NULL;
SELECT is(pg_temp.refusal('SELECT benchprobe.sample(1)'), '22023 with hint', 'it reads no other process');
BEGIN READ ONLY;
SELECT pg_temp.refusal('SELECT benchprobe.flush()') AS refusal \gset
COMMIT;
SELECT is(:'refusal'::text, '25006 with hint', 'flush says why it cannot write');

SELECT benchprobe.reset(), benchprobe.empty(7) \g /dev/null
SELECT is(iterations, 7::bigint, 'after reset, a backend counts from zero') FROM benchprobe.summary;

-- 90 fast iterations in one backend and 10 slow in another: no average of percentiles gives these.
SELECT benchprobe.reset() \g /dev/null
INSERT INTO benchprobe.backend_timing VALUES
    (1, now(), now(), 'empty', '', 90, 1, 1, 1, 1, 1, '{1000}', '{90}'),
    (2, now(), now(), 'empty', '', 10, 101, 101, 101, 101, 101, '{101000}', '{10}');
SELECT results_eq('SELECT backends, mean_us, p50_us, p95_us FROM benchprobe.summary',
                  'SELECT 2::bigint, 11::float8, 1::float8, 101::float8', 'histograms are merged');
SELECT is(line, 'empty         100  11.0 us  1.00 us  101 us  101 us  101 us', 'the report prints them')
FROM benchprobe.report() WITH ORDINALITY AS r (line, n) WHERE n = 3;

SELECT * FROM finish();
