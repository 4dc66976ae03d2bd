\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
SELECT plan(27);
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
                  $$VALUES (0.773, 0.828, 'slower')$$, 'three a side have bounds');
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

CREATE FUNCTION pg_temp.minute(tps float8[], ms float8 DEFAULT NULL, extra text DEFAULT '') RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format(E'transaction type: a.sql\nscaling factor: 1\nquery mode: simple\nnumber of clients: 4\n'
        'number of threads: 1\nduration: 60 s\nnumber of transactions actually processed: %s\n%slatency average = %s ms\n%s'
        'tps = %s (without initial connection time)\n', 60 * x, extra, round(coalesce(ms + 2 + x::integer % 2 / 1e3, 4000 / x)::numeric, 3),
        'rate limit schedule lag: avg ' || ms || E'\n', x), '')
    FROM unnest(tps) AS x
$$;
CREATE FUNCTION pg_temp.progress(tps float8[]) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format(E'progress: %s0.0 s, %s tps, lat %s ms\n', n, x, 4000 / x), '' ORDER BY n)
    FROM unnest(tps) WITH ORDINALITY AS u (x, n)
$$;
CREATE FUNCTION pg_temp.verdicts(id text, VARIADIC outputs text[]) RETURNS text[] LANGUAGE sql AS $$
    SELECT benchprobe.import(outputs[n + 1], id, outputs[n]) FROM generate_series(1, cardinality(outputs), 2) n;
    SELECT ARRAY(SELECT concat_ws(' @', verdict, rate) FROM benchprobe.compare(id, 'old') ORDER BY rate);
$$;
SELECT is(pg_temp.verdicts('missed', 'new', pg_temp.minute('{600,601}', 10000), 'old', pg_temp.minute('{999,1000}', 0.2),
                           'old', pg_temp.minute('{500,501}', 0.2), 'new', pg_temp.minute('{499,502}', 0.2)),
          '{equivalent @500,slower @1000}', 'a missed rate joins the runs that kept it, though they come later');
SELECT is(pg_temp.verdicts('swamped', 'old', pg_temp.minute('{1000,1001}', 27000), 'new', pg_temp.minute('{900,901}', 27300)),
          '{not_tested @10000}', 'latency that is all backlog does not pass');
SELECT is(pg_temp.verdicts('lost', 'new', replace(pg_temp.minute('{700,701}'), E'query mode: simple\n', ''), 'old', pg_temp.minute('{1000,1001}')),
          '{slower}', 'a lost line hides no slowdown');
SELECT is(pg_temp.verdicts('failed ' || tps, 'old', pg_temp.minute('{1000,1001}'),
                           'new', pg_temp.minute(ARRAY[tps, tps + 1], extra => E'number of failed transactions: 1\n')),
          ARRAY[verdict], 'with a failed transaction in each run, it is ' || verdict)
FROM (VALUES (700, 'slower'), (1002, 'not_tested')) AS t (tps, verdict);
SELECT is(pg_temp.verdicts('cut ' || tps, 'old', pg_temp.minute('{1000,1001}'),
                           'new', pg_temp.progress(array_fill(tps, '{4}')) || pg_temp.progress(array_fill(tps + 1, '{5}'))),
          ARRAY[verdict], 'with only progress lines, it is ' || verdict)
FROM (VALUES (700::float8, 'slower'), (1002, 'not_tested')) AS t (tps, verdict);

SELECT benchprobe.import(pg_temp.progress('{400,400,400,40,40,40,40}'), 'slump') \g /dev/null
SELECT alike((SELECT message FROM benchprobe.warnings WHERE (experiment, code) = ('slump', 'unsteady_run')),
             '%about 400 tps, but 40.0 from 30 s to 70 s%', 'a collapse within a run is told');
SELECT benchprobe.import(banner || pg_temp.minute(ARRAY[tps]), 'printers', 'v')
FROM (VALUES (E'pgbench (16.1)\n', 1000), (E'pgbench (17.2, server 16.1)\n', 1001)) AS t (banner, tps) \g /dev/null
SELECT alike((SELECT message FROM benchprobe.warnings WHERE (experiment, code) = ('printers', 'mixed_runs')),
             '%printed by pgbench 16.1 and pgbench 17.2%', 'as are runs of different programs');

SELECT benchprobe.import(pg_temp.minute('{999,1000}', 0.2), 'older', 'old') \g /dev/null
UPDATE benchprobe.run SET metrics = '{}' WHERE experiment_id = (benchprobe._experiment('older'::text)).id;
SELECT is(pg_temp.verdicts('older', 'new', pg_temp.minute('{600,601}', 12000)), '{slower @1000}',
          'runs join those that were stored without claims');

SELECT * FROM finish();
ROLLBACK;
