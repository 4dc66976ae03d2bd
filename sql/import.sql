\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
SELECT plan(17);
BEGIN;

CREATE FUNCTION pg_temp.output(tps float8[], extra text DEFAULT '') RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format(E'transaction type: <builtin: select only>\nnumber of clients: 4\n%stps = %s (without initial connection time)\n',
                             replace(extra, '?', n::text), x), '' ORDER BY n)
    FROM unnest(tps) WITH ORDINALITY AS u (x, n)
$$;

SELECT is(benchprobe.import(pg_temp.output('{1000,1010,990}'), 'i', 'old'), 3::bigint, 'import counts the new runs');
SELECT is(benchprobe.import(pg_temp.output('{1000,1010,990}'), 'i', 'old'), 0::bigint, 'and repeating it adds none');
SELECT benchprobe.import(pg_temp.output('{800}'), 'i', 'new') \g /dev/null
SELECT results_eq($$SELECT low, verdict FROM benchprobe.compare('i')$$, $$VALUES (NULL::float8, 'inconclusive')$$,
                  'one run a side has no bounds');
SELECT benchprobe.import(pg_temp.output('{808,792}'), 'i', 'new') \g /dev/null
SELECT results_eq($$SELECT round(low::numeric, 3), round(high::numeric, 3), verdict FROM benchprobe.compare('i')$$,
                  $$VALUES (0.782, 0.818, 'slower')$$, 'three a side have Welch''s');
SELECT ok('unpaired' IN (SELECT code FROM benchprobe.warnings WHERE experiment = 'i'), 'with a warning');

SELECT benchprobe.import(pg_temp.output('{149,151,150}', E'latency average = ' || ms || E'.0? ms\nrate limit schedule lag: avg 0.1\n'), 'paced', v)
FROM (VALUES ('old', 1), ('new', 2)) AS t (v, ms) \g /dev/null
SELECT results_eq($$SELECT rate, verdict FROM benchprobe.compare('paced')$$, $$VALUES (150::float8, 'slower')$$,
                  'runs at a fixed rate are judged on latency');

SELECT benchprobe.import(pg_temp.output(tps::float8[]), 'twice', v)
FROM (VALUES ('old', '{1000,1030}'), ('copy', '{1000,1030}'), ('appended', '{1000,1030,1001,1002,1003}')) AS t (v, tps) \g /dev/null
SELECT is(ARRAY(SELECT verdict FROM benchprobe.compare('twice')), '{not_tested,not_tested}',
          'runs are not equivalent to their own copies');

SELECT benchprobe.import(pg_temp.output('{800,801}'), 'late', 'after'), benchprobe.import(pg_temp.output('{900,901}'), 'late', 'before') \g /dev/null
SELECT is((SELECT baseline FROM benchprobe.compare('late')), 'before', 'what came before is the baseline, in any order');

SELECT benchprobe.import(pg_temp.output('{900,901}'), 'kept', 'master'), benchprobe.import(pg_temp.output('{800,801}'), 'kept', 'pre-touch') \g /dev/null
SELECT is((SELECT baseline FROM benchprobe.compare('kept'), benchprobe.warnings WHERE (experiment, code) = ('kept', 'baseline_order')),
          'master', 'any other baseline stays, with a warning');

CREATE FUNCTION pg_temp.lengths(id text, variant text, seconds integer, done integer, version text DEFAULT '16.1') RETURNS text[]
LANGUAGE sql AS $$
    SELECT benchprobe.import(format(E'pgbench (%s)\n', version) || pg_temp.output(ARRAY[done::float8 / seconds],
        format(E'duration: %s s\nnumber of transactions actually processed: %s\n', seconds, done)), id, variant);
    SELECT ARRAY(SELECT code FROM benchprobe.warnings WHERE experiment = id AND code <> 'unpaired');
$$;
SELECT pg_temp.lengths('l', 'old', 10, 1000) \g /dev/null
SELECT is(pg_temp.lengths('l', 'new', 10, 500), '{}', 'runs of one duration are alike');
SELECT is(pg_temp.lengths('l', 'new', 600, 30000, '16.2'), '{mixed_runs,unequal_runs}',
          'another length or version is noticed, also in a later import');

SELECT pg_temp.pair('ran', 1000, 0) \g /dev/null
SELECT is(ARRAY[pg_temp.refusal($$SELECT benchprobe.import('results.txt')$$), pg_temp.refusal('SELECT benchprobe.import(NULL)'),
                pg_temp.refusal($$SELECT benchprobe.import(pg_temp.output('{1}'), 'ran')$$)],
          array_fill('22023 with hint'::text, '{3}'), 'no output, null, and the name of a live experiment are refused');

SELECT benchprobe.import(pg_temp.output(ARRAY[tps, tps + 2, tps + 5]), 'series', v)
FROM (VALUES ('3.10', 900), ('3.4', 1000), ('3.11', 903), ('3.9', 998), ('3.7', 1003), ('3.10-rc2', 1001)) AS t (v, tps) \g /dev/null
SELECT results_eq($$SELECT before, after, round(ratio::numeric, 2) FROM benchprobe.find_steps('series')$$,
                  $$VALUES ('3.10-rc2', '3.10', 0.90)$$, 'a step is found in version order');
SELECT ok('Step     3.10-rc2 to 3.10: select-only/4 -9.9%' IN (SELECT benchprobe.report('series')), 'and is in the report');

SELECT pg_temp.pair('night ' || n, CASE WHEN n <= 4 THEN 1000 ELSE 900 END + n % 3, 0.002) FROM generate_series(1, 8) n \g /dev/null
UPDATE benchprobe.experiment SET name = 'nightly' WHERE id LIKE 'night %';
SELECT results_eq($$SELECT series, variant, before, after FROM benchprobe.find_steps('nightly')$$,
                  $$VALUES ('history', 'new', 'night 4', 'night 5')$$, 'experiments of one name are a series too');
SELECT is_empty($$SELECT * FROM benchprobe.find_steps('night 4')$$, 'in which later ones do not count');

SELECT pg_temp.plan('turn ' || n, CASE WHEN n <= 4 THEN '{base,a,b}' ELSE '{base,b,a}' END::text[]) FROM generate_series(1, 8) n \g /dev/null
SELECT pg_temp.runs('turn ' || n, v, tps + n % 3, 0.002, 8)
FROM generate_series(1, 8) n, (VALUES ('base', 1000), ('a', 1000), ('b', 800)) AS t (v, tps) \g /dev/null
UPDATE benchprobe.experiment SET name = 'turns' WHERE id LIKE 'turn %';
SELECT is_empty($$SELECT * FROM benchprobe.find_steps('turn 8')$$, 'variants that change places make no step');

SELECT * FROM finish();
ROLLBACK;
