\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(24);

SELECT pg_temp.pair('slower', 950, 0.005), pg_temp.pair('faster', 4500, 0.02), pg_temp.pair('level', 1002, 0.004),
       pg_temp.pair('noisy', 950, 0.1), pg_temp.pair('short', 500, 0.001, 3),
       pg_temp.pair('hungry', 1000, 0.001, 6, '{"server_cpu_us": 10}', '{"server_cpu_us": 13}') \g /dev/null
CREATE TEMP VIEW c AS SELECT * FROM benchprobe.comparisons;

SELECT is(ARRAY(SELECT verdict FROM c ORDER BY experiment),
          '{faster,inconclusive,equivalent,inconclusive,inconclusive,slower}', 'each case has its verdict');
-- sd = 0.005 sqrt(6/5), and h/sd = 1.9205 for 6 rounds.
SELECT is(ARRAY[round(ratio::numeric, 4), round(low::numeric, 3), round(high::numeric, 3)],
          '{0.9500,0.940,0.960}', 'the interval is the confidence sequence') FROM c WHERE experiment = 'slower';
SELECT ok(low IS NULL AND high IS NULL AND seconds_needed = 12, 'three rounds give no bounds, and need a fourth')
FROM c WHERE experiment = 'short';
SELECT ok(seconds_needed > 18 AND NOT settled, 'noise asks for more time') FROM c WHERE experiment = 'noisy';
SELECT is(code, 'cpu_disagrees', 'CPU that disagrees is a warning') FROM benchprobe.warnings WHERE experiment = 'hungry';
SELECT is(verdict, 'faster', 'any variant can be the baseline') FROM benchprobe.compare('slower', 'new');
SELECT is(pg_temp.refusal($$SELECT benchprobe.report('slower', 'nope')$$), '42704 with hint', 'but only a variant');

SELECT pg_temp.plan('wide', cells => 12), pg_temp.runs('wide', 'old', 1000), pg_temp.runs('wide', 'new', 950, 0.005),
       pg_temp.done('wide') \g /dev/null
SELECT cmp_ok(low, '<', (SELECT low FROM c WHERE experiment = 'slower'), 'more planned cells widen each interval')
FROM c WHERE experiment = 'wide' AND cell = 1;
SELECT is(count(*), 11::bigint, 'cells that never ran are not tested') FROM c WHERE experiment = 'wide' AND verdict = 'not_tested';

SELECT pg_temp.pair('crash', 1000, 0.001),
       pg_temp.add('crash', 'round', '{"cell": 1, "round": 7, "runs": [{"variant": "new", "status": "failed", "message": "signal 11"}]}')
\g /dev/null
SELECT is(verdict, 'not_tested', 'one crash outweighs six level rounds') FROM c WHERE experiment = 'crash';
SELECT matches(string_agg(line, ' '), '^ERROR.*new in w1/1: signal 11', 'and is reported') FROM benchprobe.report('crash') line;

SELECT pg_temp.plan('drift', '{old,new,control}'), pg_temp.runs('drift', 'old', 1000), pg_temp.runs('drift', 'new', 900, 0.001),
       pg_temp.runs('drift', 'control', 900, 0.001), pg_temp.done('drift') \g /dev/null
SELECT is(benchprobe.report_json('drift')->'findings', '["inconclusive"]', 'a control that differs withholds the verdict');

SELECT pg_temp.plan('gross', '{old,new,control}'), pg_temp.runs('gross', 'old', 1000), pg_temp.runs('gross', 'new', 500, 0.001),
       pg_temp.runs('gross', 'control', 1030, 0.001), pg_temp.done('gross') \g /dev/null
SELECT is(benchprobe.report_json('gross')->'findings', '["slower"]', 'but not from a change far beyond its own');

CREATE FUNCTION pg_temp.wal_size(id text, checkpoints integer) RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.pair(id, 1000, 0.001, 6, '{}', jsonb_build_object('metrics',
                        jsonb_build_object('wrote_rows', true, 'checkpoints', checkpoints)));
    SELECT pg_temp.add(id, 'variant', '{"name": "old", "environment": {"settings": {}}}');
    SELECT pg_temp.add(id, 'variant', '{"name": "new", "environment": {"settings": {"max_wal_size": "32MB"}}}');
    SELECT verdict FROM benchprobe.compare(id);
$$;
SELECT is(pg_temp.wal_size('unexercised', 0), 'not_tested', 'a setting that never acted is not called equivalent');
SELECT is(pg_temp.wal_size('exercised', 1), 'equivalent', 'one that did may be');

SELECT pg_temp.plan('cut'), pg_temp.runs('cut', 'old', 1000), pg_temp.runs('cut', 'new', 1000, 0.001) \g /dev/null
SELECT is(ARRAY(SELECT split_part(pg_temp.headline(id), ' ', 1) FROM unnest('{level,faster,slower,noisy,cut}'::text[]) id),
          '{PASS,PASS,FAIL,UNSURE,UNSURE}', 'only what finished and was decided passes');

SELECT pg_temp.pair('doubts', 1000, 0.001, 6, '{}',
                    '{"metrics": {"client_busy": 0.97, "steal": 0.2, "wrote_rows": true, "checkpoints": 0}}'),
       pg_temp.add('doubts', 'cell', '{"cell": 1, "cores": 0}'),
       pg_temp.add('doubts', 'variant', '{"name": "old", "environment": {"cflags": "-O0 -O2", "debug_assertions": "off", "kernel": null, "settings": {}}}'),
       pg_temp.add('doubts', 'variant', '{"name": "new", "environment": {"cflags": "-O2 -O0", "debug_assertions": "on", "kernel": null, "settings": {"jit": "off"}}}')
\g /dev/null
SELECT is(ARRAY(SELECT code FROM benchprobe.warnings WHERE experiment = 'doubts'),
          '{assert_build,client_saturated,cpu_steal,few_cores,no_checkpoint,unoptimised_build}', 'each doubt has its code');
SELECT matches(message, '^new: ', 'and names only the variant at fault')
FROM benchprobe.warnings WHERE code = 'unoptimised_build';
SELECT is(ARRAY(SELECT name FROM benchprobe.differences WHERE experiment = 'doubts'),
          '{cflags,debug_assertions,kernel,jit}', 'what differs is listed, and unknown is not equal');

SELECT is(ARRAY(SELECT benchprobe.report('slower')), ARRAY[
    'FAIL  new is 5.0% slower than old',
    'Judged: throughput.',
    'Not judged: leaks, tail latency, peak memory, results.',
    '',
    'workload  clients  old tps  new tps  change [95% CI]    verdict',
    'w1              1    1,000      950  -5.0% [-6.0,-4.0]  SLOWER',
    '  median latency 0.100 to 0.100 ms, p99 0.900 to 0.900 ms',
    '',
    'Why      w1/1: not explained by what was measured',
    'Method   6 paired rounds in turns of 20 ms on 8 cores; waiting servers',
    '         were frozen. Use the tps to compare, not to size a server.',
    'Differs  nothing that could be seen',
    'Repeat   benchprobe run x.toml'], 'the text report');
SELECT is_empty($$SELECT line FROM benchprobe.experiments, benchprobe.report(id) line
                  WHERE length(line) > 72 OR line ~ '[^ -~]' OR line IS NULL$$, 'reports are ASCII within 72 columns');
SELECT ok(j ?& '{format,experiment,status,margin,runs,comparisons,leaks,differences,steps,warnings}'
          AND j->'runs'->0 ?& '{workload,clients,threads,protocol,scale,variant,round,status,tps,latency_ms,p99_ms,errors}'
          AND j->'comparisons'->0 ?& '{workload,scale,baseline,variant,ratio,low,high,verdict,schedule,rounds,seconds_needed}',
          'the JSON report has its fixed fields') FROM benchprobe.report_json('slower') j;

SELECT pg_temp.plan('markup', ARRAY['a|b', E'<img>\e[2J']), pg_temp.runs('markup', 'a|b', 1), pg_temp.done('markup') \g /dev/null
SELECT is_empty($$SELECT line FROM benchprobe.report_markdown('markup') line WHERE line ~ 'a\|b|<img>|\e'$$,
                'names stay text in Markdown');

SELECT pg_temp.pair(id, 1000, 0.001), pg_temp.add(id, 'round', jsonb_build_object('cell', 1, 'round', round, 'runs',
           '[{"variant": "new", "status": "failed", "metrics": {"is_lost": true}}]'::jsonb))
FROM (VALUES ('came back', 0), ('stayed away', 7)) AS t (id, round) \g /dev/null
SELECT is(ARRAY(SELECT verdict FROM c WHERE experiment IN ('came back', 'stayed away') ORDER BY experiment), '{equivalent,not_tested}',
          'a lost connection that came back spoils only its own run');

SELECT * FROM finish();
ROLLBACK;
