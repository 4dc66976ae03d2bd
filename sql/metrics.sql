\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(5);

SELECT pg_temp.pair(id, 1000, 0, 6,
    '{"transactions": 900, "metrics": {"awake_p99_ms": 2, "backend_peak_bytes": 8e7}}',
    '{"transactions": 900, "metrics": {"awake_p99_ms": 8, "backend_peak_bytes": 4e7}}')
FROM unnest('{asked,unasked}'::text[]) id \g /dev/null
UPDATE benchprobe.experiment SET plan = '{"judge": ["p99", "memory"]}' WHERE id = 'asked';

SELECT results_eq(
    $$SELECT experiment, variant, metric, baseline_value::real, value::real, ratio::real, verdict, cleared
      FROM benchprobe.metric_comparisons ORDER BY ratio$$,
    $$VALUES ('asked', 'new', 'p99', 2::real, 8::real, 0.25::real, 'worse', false),
             ('asked', 'new', 'peak_memory', 8e7, 4e7, 2, 'better', true)$$,
    'the view has a row for each metric that was asked for');
SELECT matches(pg_temp.headline('asked'), '^FAIL  new vs old: p99 is 4.0x higher; no regression beyond 2% in throughput; peak memory is 50.0% lower$',
               'what is worse leads the headline');
SELECT matches(pg_temp.headline('unasked'), '^PASS.*p99 rose 4.0x, not judged', 'unasked, it is only pointed out');
SELECT is(benchprobe.report_json('asked')->'scope'->'judged', '["throughput", "tail_latency", "peak_memory"]', 'the scope names them');
SELECT is(benchprobe.report_json('asked', 'new')#>>'{metric_comparisons,1,verdict}', 'worse', 'another baseline turns them round');

SELECT * FROM finish();
ROLLBACK;
