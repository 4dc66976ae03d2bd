\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(8);

-- 1,000 transactions of `cpu` microseconds each on the server.
CREATE FUNCTION pg_temp.run(cpu float8, counters jsonb DEFAULT '{}', waits jsonb DEFAULT '{"CPU": 20}')
RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('transactions', 1000, 'metrics', jsonb_build_object(
        'all_transactions', 1000, 'counters', '{"statements.calls": 1000, "database.blks_hit": 4000}' || counters,
        'waits', waits, 'wait_samples', 20,
        'usage', jsonb_build_object('cpu_us', cpu * 1000, 'queued_us', 0, 'client_cpu_us', 200000)))
$$;
CREATE FUNCTION pg_temp.first(id text, tps float8, run jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.pair(id, tps, 0.001, 6, pg_temp.run(800), run);
    SELECT cause || ' ' || round(share * 100) FROM benchprobe.find_causes(id) WHERE rank = 1;
$$;

SELECT is(pg_temp.first('jit', 500, pg_temp.run(1800, '{"statements.jit_emission_time": 900}')), 'jit 90', 'JIT');
SELECT is(pg_temp.first('spill', 500, pg_temp.run(1800, '{"database.temp_bytes": 9e8}')), 'temp_files 100', 'a spill');
SELECT is(pg_temp.first('scan', 500, pg_temp.run(1800, '{"database.blks_hit": 9e5, "statements.calls": 1030}')),
          'buffers 100', 'a scan, and not a counter that barely moved');
SELECT is(pg_temp.first('lock', 500, pg_temp.run(800, '{}', '{"CPU": 10, "Lock:tuple": 10}')), 'wait Lock:tuple 100', 'a lock');
SELECT is(pg_temp.first('chance', 950, pg_temp.run(800, '{}', '{"CPU": 19, "IO:WALSync": 1}')), 'remainder 100',
          'a wait within sampling noise is not blamed');
SELECT is_empty($$SELECT experiment FROM benchprobe.causes GROUP BY 1 HAVING abs(sum(share) - 1) > 1e-9$$, 'the parts add up');
SELECT is(pg_temp.first('level', 1000, pg_temp.run(800)), NULL, 'no change has no cause');

SELECT pg_temp.pair('start', 50, 0.001, 6, pg_temp.run(800), pg_temp.run(800) || jsonb_build_object('transactions', 50,
           'metrics', pg_temp.run(800)->'metrics' || '{"all_transactions": 50, "counters": {"statements.calls": 50, "database.blks_hit": 4000}}')) \g /dev/null
SELECT is(cause, 'server_cpu', 'what a backend reads as it starts is no cause') FROM benchprobe.find_causes('start') WHERE rank = 1;

SELECT * FROM finish();
ROLLBACK;
