\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(23);

CREATE FUNCTION pg_temp.of(id text, key text) RETURNS jsonb LANGUAGE sql AS $$SELECT benchprobe.report_json(id)->key$$;

SELECT pg_temp.pair('level', 1000, 0.001),
       pg_temp.plan('soaked', axes => '{"measure": "leak"}'), pg_temp.soak('soaked', 'old', 0), pg_temp.soak('soaked', 'new', 0), pg_temp.done('soaked'),
       pg_temp.plan('half', axes => '{"measure": "leak"}'), pg_temp.soak('half', 'new', 900), pg_temp.done('half') \g /dev/null
SELECT is(pg_temp.of('level', 'scope'), '{"judged": ["throughput"], "not_judged": ["leaks", "tail_latency", "peak_memory", "results"]}',
          'rounds judge throughput alone');
SELECT is(pg_temp.of('soaked', 'scope')->'judged', '["leaks"]', 'and soaks only leaks');
SELECT is(ARRAY[pg_temp.of('level', 'not_looked_for'), pg_temp.of('soaked', 'not_looked_for')], ARRAY['["leak"]', '["slower"]']::jsonb[],
          'a gate knows what could not have been found');
SELECT ok(pg_temp.of('half', 'not_looked_for') ? 'leak', 'a leak without the baseline''s soak passes no gate');

CREATE FUNCTION pg_temp.beside(id text, tps float8, old jsonb, new jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.pair(id, tps, 0.001, 6, old, new);
    SELECT pg_temp.headline(id);
$$;
SELECT is(pg_temp.beside('tail', 1000, '{"p99_ms": 1}', '{"p99_ms": 5}'),
          'PASS  new vs old: no regression beyond 2% in throughput; p99 rose 5.0x, not judged', 'a worse tail is in the headline');
SELECT matches(pg_temp.beside('p95', 1000, '{"p95_ms": 1}', '{"p95_ms": 2}'), 'p95 rose 2.0x', 'also where there is only a p95');
SELECT doesnt_match(pg_temp.beside('all slow', 200, '{"p99_ms": 1}', '{"p99_ms": 5}'), 'p99', 'but not where it only follows the mean');
SELECT matches(pg_temp.beside('memory', 1500, '{"metrics": {"peak_private_bytes": 4e6}}', '{"metrics": {"peak_private_bytes": 9e7}}'),
               'faster than old; peak memory rose 22.5x', 'so is peak memory');
SELECT matches(pg_temp.beside('probe', 1000, pg_run || jsonb_build_object('backends', jsonb_build_array(backend || '{"private_bytes": 4e6}')),
                              pg_run || jsonb_build_object('backends', jsonb_build_array(backend || '{"private_bytes": 9e7}'))),
               'peak memory rose', 'also as a probe recorded it')
FROM (VALUES ('{"pid": 1, "probe": "statement", "detail": "", "iterations": 1}'::jsonb,
              '{"probes": [{"probe": "statement", "detail": "", "bucket_ns": [1], "bucket_count": [1]}]}'::jsonb)) AS t (backend, pg_run);

-- Six batches of 25 calls with `rows` in each, and `xids` in all. A timed run has 10,000 transactions and `later` xids.
CREATE FUNCTION pg_temp.work(id text, tps float8, rows float8[], xids float8 DEFAULT 0, later float8 DEFAULT 0, writes boolean DEFAULT false)
RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.pair(id, tps, 0.001, 6, run, run)
    FROM jsonb_build_object('metrics', jsonb_build_object('all_transactions', 10000, 'counters', jsonb_build_object('progress.xids', later))) AS run;
    SELECT pg_temp.add(id, 'work', jsonb_build_object('cell', 1, 'variant', v, 'transactions', 25,
               'counters', array_fill(jsonb_build_object('progress.xids', xids / 6), '{6}'),
               'statements', jsonb_build_object('q', jsonb_build_object('writes', writes, 'calls', array_fill(25, '{6}'), 'rows', array_fill(r, '{6}')))))
    FROM unnest('{old,new}'::text[], rows) AS t (v, r);
    SELECT pg_temp.done(id);
    SELECT pg_temp.headline(id);
$$;
SELECT is(pg_temp.work('fewer', 9000, '{1250000,25000}'), 'UNSURE  new vs old: not tested; rows differ (50,000 to 1,000)',
          'faster with fewer rows is no pass');
SELECT matches(pg_temp.work('none', 1000, '{25,0}'), '^UNSURE', 'nor is level with none');
SELECT matches(pg_temp.work('worse', 500, '{250,25}'), '^FAIL.*rows differ', 'slower stays slower');
SELECT matches(pg_temp.work('same', 1500, '{25,25}'), '^PASS', 'the same rows keep the verdict');
SELECT is(pg_temp.work('drained', 1000, '{8,8}', 50, 50, true), 'UNSURE  new vs old: not tested; the work ran out',
          'a queue that ran empty is not equivalent');
SELECT matches(pg_temp.work('half drained', 1000, '{25,25}', 150, 5000, true), 'ran out', 'nor one that lasted for half the run');
SELECT matches(pg_temp.work('empty', 1000, '{0,0}', 0, 0, true), 'there was no work', 'nor one that was empty from the start');
SELECT matches(pg_temp.work('lasting', 1000, '{8,8}', 50, 3000, true), '^PASS', 'work that lasts keeps the verdict');
SELECT matches(pg_temp.work('once', 1000, '{25,25}', 6, 1), '^PASS', 'and so does what a connection does once');
UPDATE benchprobe.work SET counters = to_jsonb(array_fill('{"database.tup_deleted": 25}'::jsonb, '{6}')) WHERE experiment_id = 'lasting';
SELECT matches(pg_temp.headline('lasting'), 'ran out', 'deletes that stop are noticed beside writes that go on');
SELECT pg_temp.add('level', 'warning', '{"code": "script_overrides", "message": "x", "cell": 1, "variant": "new"}'), pg_temp.done('level') \g /dev/null
SELECT is(verdict, 'not_tested', 'a setting that the script overrides is not equivalent') FROM benchprobe.compare('level');
SELECT matches(pg_temp.beside('paused', 1000, '{"p99_ms": 1, "metrics": {"awake_p99_ms": 1}}', '{"p99_ms": 1, "metrics": {"awake_p99_ms": 30}}'),
               'p99 rose 30', 'a tail that is longer than a slice is seen');
UPDATE benchprobe.work SET counters = '[{}, {"database.tup_updated": 900}, {}, {}, {}, {}]' WHERE experiment_id = 'lasting';
SELECT matches(pg_temp.headline('lasting'), '^PASS', 'one burst of someone else''s writes is not the script''s work');

SELECT pg_temp.plan('part', cells => 2), pg_temp.runs('part', 'old', 1000), pg_temp.runs('part', 'new', 1000, 0.001),
       pg_temp.runs('part', 'old', 1000, cell => 2), pg_temp.done('part') \g /dev/null
SELECT ok(pg_temp.of('part', 'not_looked_for') ? 'slower', 'one cell that was tested does not stand for another');

SELECT * FROM finish();
ROLLBACK;
