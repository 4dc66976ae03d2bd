\set ECHO none
\i sql/support/setup.sql
SELECT plan(28);

SELECT matches(string_agg(line, ' '), 'SELECT benchprobe.empty', 'an empty report says what to run')
FROM benchprobe.report() line;

SELECT is(benchprobe.empty(), 1::bigint, 'empty() runs once');
SELECT is(benchprobe.empty(0), 0::bigint, 'empty(0) does nothing');
SELECT benchprobe.empty(999) \g /dev/null
SELECT is(iterations, 1000::bigint, 'calls add up, without a flush') FROM benchprobe.summary;
SELECT ok(0 < p50_us AND p50_us <= p95_us AND p95_us <= p99_us AND p99_us <= max_us AND mean_us <= max_us,
          'percentiles are in order') FROM benchprobe.summary;
SELECT ok(0 < private_bytes AND private_bytes < rss_bytes AND context_bytes > 0, 'memory is sampled')
FROM benchprobe.summary;

BEGIN;
SELECT benchprobe.empty(100), benchprobe.statement('SELECT 1', 100), (SELECT count(*) FROM benchprobe.report())
\g /dev/null
SELECT txid_current_if_assigned() IS NULL AS unassigned \gset
COMMIT;
SELECT ok(:'unassigned', 'empty, statement and report take no transaction id');

CREATE FUNCTION pg_temp.wal_records(sql text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, WAL, FORMAT JSON) ' || sql INTO plan;
    RETURN plan #>> '{0,Plan,WAL Records}';
END $$;
SELECT is(pg_temp.wal_records('SELECT benchprobe.empty(10000)'), 0, 'empty writes no WAL');

SELECT is(benchprobe.txid(), txid_current(), 'txid() is txid_current()');
SELECT txid_current() AS before \gset
CALL benchprobe.run('txid', 500);
SELECT cmp_ok(txid_current() - :before, '>', 500::bigint, 'run spends a transaction id an iteration');
SELECT is(iterations, 501::bigint, 'run records each iteration') FROM benchprobe.summary WHERE probe = 'txid';

CREATE TEMP TABLE visits (who text);
SELECT benchprobe.statement('INSERT INTO visits VALUES (current_user)', 7) \g /dev/null
SELECT is(count(*), 7::bigint, 'statement runs exactly as often as asked') FROM visits;
SELECT is(count(*), 2::bigint, 'different statements are kept apart')
FROM benchprobe.summary WHERE probe = 'statement';
SELECT lives_ok($$SELECT benchprobe.statement('SELECT benchprobe.empty(2), benchprobe.reset()', 3)$$,
                'a statement may call probes, and reset');
SELECT lives_ok($$SELECT benchprobe.statement('TRUNCATE visits; INSERT INTO visits VALUES (1)', 3)$$,
                'a statement may be several, with DDL');
SELECT benchprobe.statement($$SELECT 'hunter2'$$) \g /dev/null
SELECT is_empty($$SELECT FROM benchprobe.report() line WHERE line ~ 'hunter2'$$, 'literals are not kept');
SELECT is(pg_temp.refusal($$SELECT benchprobe.statement('SELECT 1/0')$$), '22012', 'its error comes through');

SELECT is(array_agg(DISTINCT pg_temp.refusal(format(call, bad))), '{"22023 with hint"}', 'bad counts are refused')
FROM unnest(ARRAY['SELECT benchprobe.empty(%s)', 'SELECT benchprobe.txid(%s)', 'SELECT benchprobe.jit(%s)',
                  'SELECT benchprobe.jit(1, %s)', 'SELECT benchprobe.statement('';'', %s)',
                  'CALL benchprobe.run(''empty'', %s)']) call,
     unnest('{-1,1000000001,9223372036854775807}'::text[]) bad;
SELECT is(array_agg(DISTINCT pg_temp.refusal(call)), '{"22004 with hint"}', 'nulls are refused')
FROM unnest(ARRAY['SELECT benchprobe.empty(NULL)', 'SELECT benchprobe.txid(NULL)', 'SELECT benchprobe.jit(NULL)',
                  'SELECT benchprobe.statement(NULL)', 'CALL benchprobe.run(NULL)',
                  'SELECT benchprobe.sample(NULL)']) call;
SELECT is(pg_temp.refusal($$CALL benchprobe.run('nope')$$), '22023 with hint', 'an unknown probe is refused');
SELECT is(pg_temp.refusal($$CALL benchprobe.run('txid')$$), '25001 with hint', 'run needs its own transactions');
SELECT is(pg_temp.refusal($$SELECT benchprobe.statement('COMMIT')$$), '0A000 with hint', 'COMMIT is refused');

CREATE FUNCTION pg_temp.is_cancelled(sql text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE sql;
    RETURN false;
EXCEPTION WHEN query_canceled THEN
    RETURN true;
END $$;
SET statement_timeout = '1s';
SELECT pg_temp.is_cancelled('SELECT benchprobe.empty(1000000000)') AS cancelled \gset
RESET statement_timeout;
SELECT ok(:'cancelled', 'a loop can be cancelled');

SELECT benchprobe.reset(), benchprobe.statement('SELECT generate_series(1, 10)', 200000) \g /dev/null
SELECT cmp_ok(max(context_bytes) - min(context_bytes), '<', 65536::bigint, 'a loop uses flat memory')
FROM benchprobe.memory;

SELECT benchprobe.reset(), benchprobe.statement('SELECT 1', 1) \g /dev/null
SET work_mem = '77MB';
SELECT benchprobe.statement('SELECT 1', 2) \g /dev/null
SET work_mem = '78MB';
SELECT benchprobe.statement('SELECT 1', 4) \g /dev/null
RESET work_mem;
SET application_name = 'other';
SET enable_sort = on;
SELECT benchprobe.statement('SELECT 1', 8) \g /dev/null
SELECT is(array_agg(iterations ORDER BY iterations), '{2,4,9}', 'a SET that could matter keeps runs apart')
FROM benchprobe.summary;
SELECT is(detail, 'SELECT 1 #51612561', 'without one, the label is that of 0.1.0')
FROM benchprobe.summary WHERE iterations = 9;
SELECT alike(detail, 'SELECT 1 [work_mem=77MB] #%', 'with one, the label names it')
FROM benchprobe.summary WHERE iterations = 2;
SELECT matches(string_agg(line, ' '), 'give\s+it\s+more\s+iterations', 'the advice fits a probe')
FROM benchprobe.report() line;

SELECT * FROM finish();
