-- Experiments of every kind, from fixed numbers. It needs the functions of sql/support/experiment.sql.

CREATE FUNCTION pg_temp.facts(id text, variant text, facts jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.add(id, 'variant', jsonb_build_object('name', variant, 'environment', '{"version": "16.4"}' || facts))
$$;

-- 1,000 transactions of `cpu` microseconds each on the server.
CREATE FUNCTION pg_temp.busy(cpu float8, counters jsonb DEFAULT '{}', more jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('transactions', 1000, 'seconds', 1, 'latency_ms', cpu / 700, 'server_cpu_us', cpu, 'metrics', jsonb_build_object(
        'all_transactions', 1000, 'all_seconds', 40, 'counters', '{"statements.calls": 1000, "database.blks_hit": 4000}' || counters,
        'waits', '{"CPU": 20}'::jsonb, 'wait_samples', 20,
        'usage', jsonb_build_object('cpu_us', cpu * 1000, 'user_us', 600000, 'system_us', cpu * 1000 - 600000, 'queued_us', 90000,
                                    'client_cpu_us', 200000)) || more)
$$;

CREATE FUNCTION pg_temp.visit(id text, variant text, boot text, facts jsonb, tps float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    number integer := (SELECT count(*) + 1 FROM benchprobe.visit WHERE experiment_id = id);
BEGIN
    PERFORM pg_temp.add(id, 'variant', jsonb_build_object('name', variant, 'environment', facts));
    PERFORM pg_temp.add(id, 'visit', jsonb_build_object('visit', number, 'variant', variant, 'boot', boot, 'environment', facts));
    PERFORM pg_temp.add(id, 'round', jsonb_build_object('cell', 1, 'round', 2 * number + n, 'visit', number, 'runs', jsonb_build_array(
        jsonb_build_object('variant', variant, 'status', 'ok', 'tps', tps + n, 'latency_ms', 1000 / tps)))) FROM generate_series(1, 2) n;
    PERFORM pg_temp.done(id);
END $$;

CREATE FUNCTION pg_temp.output(tps float8[], header text DEFAULT '') RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format(E'%stransaction type: <builtin: select only>\nnumber of clients: 4\nlatency average = %s ms\n'
                             'tps = %s (without initial connection time)\n', header, round(4000 / x::numeric, 3), x), '') FROM unnest(tps) x
$$;

-- Paired: each verdict and each cause.
SELECT pg_temp.plan('causes', cells => 7);
SELECT pg_temp.runs('causes', 'old', 1000, 0, 8, cell, pg_temp.busy(800)), pg_temp.runs('causes', 'new', tps, spread, 8, cell, run)
FROM (VALUES (1, 500, 0.001, pg_temp.busy(1800, '{"statements.jit_emission_time": 900}')),
             (2, 80, 0.01, pg_temp.busy(11800, '{"database.temp_bytes": 9e8}')),
             (3, 700, 0.002, pg_temp.busy(800, '{}', '{"waits": {"CPU": 10, "Lock:tuple": 10}, "wrote_rows": true, "checkpoints": 1}')),
             (4, 4500, 0.02, pg_temp.busy(610, '{"database.blks_hit": 1000}') || '{"latency_left_out": 0.4}'),
             (5, 1002, 0.004, pg_temp.busy(800, '{}', '{"client_busy": 0.97, "steal": 0.2, "wrote_rows": true, "checkpoints": 0}')),
             (6, 950, 0.1, pg_temp.busy(800, '{}', '{"waits": {"Timeout:PgSleep": 3}, "records_lost": 2}')),
             (7, 1000, 0.001, pg_temp.busy(1040))) AS t (cell, tps, spread, run);
SELECT pg_temp.add('causes', 'plans', jsonb_build_object('cell', 2, 'variant', v, 'plans', jsonb_build_array(
           jsonb_build_object('statement', 'SELECT * FROM t ORDER BY a', 'shape', shape)))),
       pg_temp.add('causes', 'explanation', jsonb_build_object('cell', 2, 'variant', v, 'metrics',
           '{"all_transactions": 500, "counters": {"statements.total_exec_time": 350}, "statements": {"SELECT $1": {"calls": 500, "total_exec_time": 350}}}'::jsonb))
FROM (VALUES ('old', 'Index Scan t_a'), ('new', 'Sort (Seq Scan t)')) AS t (v, shape);
SELECT pg_temp.facts('causes', 'old', '{"cflags": "-O0 -O2 -fwrapv -fno-strict-aliasing -fstack-protector-strong", "cpu": null, "settings": {}, "env": {"TZ": "UTC"}}'),
       pg_temp.facts('causes', 'new', '{"cflags": "-O2 -Og -fwrapv -fno-strict-aliasing -fstack-protector-strong", "cpu": null, "settings": {"jit": "off"}, "env": {}, "debug_assertions": "on"}'),
       pg_temp.add('causes', 'cell', '{"cell": 6, "cores": 2}'),
       pg_temp.add('causes', 'warning', '{"code": "unknown_setting", "message": "new does not know a *setting*."}'), pg_temp.done('causes');

-- Running servers at a fixed rate, with long names, a cost and a cell that was skipped.
SELECT pg_temp.plan('cloud', '{db.r6g.large|a,db.r6g.2xlarge}', 3, '{"schedule": "blocks", "schedule_reason": "a running server", "cores": null, "rate": 1000, "workload": "a workload with a long name", "size": "ram", "scale": 30}');
SELECT pg_temp.runs('cloud', v, 1000, 0.001, 6, cell, jsonb_build_object('latency_ms', ms, 'transactions', done, 'seconds', 10, 'progress_tps', ARRAY[990, 1010 + ms],
           'metrics', '{"round_trip_ms": 0.21, "database_bytes": 470000000}'::jsonb))
FROM (VALUES ('db.r6g.large|a', 1, 2.5, 10000), ('db.r6g.2xlarge', 1, 1.5, 10000), ('db.r6g.large|a', 2, 3, 8000), ('db.r6g.2xlarge', 2, 3, 10000)) AS t (v, cell, ms, done);
SELECT pg_temp.add('cloud', 'cell', '{"cell": 3, "skipped": "it needs more connections than there are"}'), pg_temp.done('cloud');
UPDATE benchprobe.variant SET cost_per_hour = position * 0.26 WHERE experiment_id = 'cloud';
UPDATE benchprobe.experiment SET plan = '{"variant": [{"dsn": "service=a"}], "load_hosts": ["one", "two"]}',
       command = $$benchprobe run cloud --dsn 'service=small sslmode=verify-full' --dsn "service=large" --allow-writes --budget 20min$$ WHERE id = 'cloud';

-- Queries with a control that drifts, and one whose results differ.
SELECT pg_temp.plan('queries', '{old,new,control}', 3, '{"family": "tpch", "schedule": "blocks"}');
SELECT pg_temp.runs('queries', v, tps - 30 * cell * (v <> 'old')::integer, 0.002 * cell, 8, cell)
FROM (VALUES ('old', 1000), ('new', 980), ('control', 1030)) AS t (v, tps), generate_series(1, 3) cell;
SELECT pg_temp.add('queries', 'answers', jsonb_build_object('variant', v, 'answers', jsonb_build_array(jsonb_build_object('cell', 3, 'digest', d))))
FROM (VALUES ('old', '4 rows #a1'), ('new', '3 rows #b2')) AS t (v, d);
SELECT pg_temp.done('queries');

SELECT pg_temp.plan('many', ARRAY(SELECT '6.' || n FROM generate_series(1, 7) n), 9);
SELECT pg_temp.runs('many', '6.' || n, CASE WHEN n > 4 AND c < 3 THEN 880 ELSE 1000 END + n, 0.0001 * n * c, 7, c) FROM generate_series(1, 7) n, generate_series(1, 8) c;
DELETE FROM benchprobe.run WHERE experiment_id = 'many' AND cell > 2 AND variant > '6.2';
SELECT pg_temp.done('many');

SELECT pg_temp.pair('idle setting', 1000, 0.001, 6, '{}', '{"metrics": {"wrote_rows": true, "checkpoints": 0}}'),
       pg_temp.facts('idle setting', 'old', '{"settings": {}}'), pg_temp.facts('idle setting', 'new', '{"settings": {"max_wal_size": "32MB"}}');
SELECT pg_temp.pair('pass', 1002, 0.004);
SELECT pg_temp.plan('alone', '{only}', 2), pg_temp.runs('alone', 'only', 12345, 0.05, 3, 1, jsonb_build_object(
           'backends', '[{"pid": 7, "probe": "empty", "detail": "", "iterations": 1500000, "mean_us": 0.134, "max_us": 2500, "private_bytes": 3100000}]'::jsonb,
           'probes', '[{"probe": "empty", "detail": "", "bucket_ns": [120, 999], "bucket_count": [1400000, 100000]}]'::jsonb)), pg_temp.done('alone');

-- Failed.
SELECT pg_temp.pair('crash', 1000, 0.001),
       pg_temp.add('crash', 'round', '{"cell": 1, "round": 7, "runs": [{"variant": "new", "status": "failed", "errors": 1, "message": "the server <crashed>:\nsignal 11"}]}'),
       pg_temp.add('crash', 'status', '{"status": "failed", "message": "the disk is full"}');

-- Boots.
SELECT pg_temp.plan(id), pg_temp.add(id, 'cell', '{"cell": 1, "schedule": "blocks"}') FROM unnest('{boots,wrong boot}'::text[]) id;
UPDATE benchprobe.experiment SET unit = 'boot' WHERE id IN ('boots', 'wrong boot');
SELECT pg_temp.visit('boots', v, v || n, jsonb_build_object('kernel', kernel, 'kernel_build', kernel, 'version', '16.4'), tps + 10 * n)
FROM generate_series(1, 3) n, (VALUES ('old', '6.1', 1000), ('new', '6.12', 800)) AS t (v, kernel, tps) ORDER BY n, v DESC;
SELECT pg_temp.visit('wrong boot', 'old', 'a', '{"kernel": "6.1", "cpu": "x"}', 1000), pg_temp.visit('wrong boot', 'new', 'a', '{"kernel": "6.1", "cpu": "x"}', 990),
       pg_temp.visit('wrong boot', 'new', 'b', '{"kernel": "6.12", "cpu": "y"}', 900);

-- Imports.
SELECT benchprobe.import(pg_temp.output(tps::float8[], header), 'imports', v)
FROM (VALUES ('master', '{1000,1010,990}', E'pgbench (16.1)\n'), ('before', '{800,1308,792}', E'pgbench (16.2)\n'),
             ('patched', '{700}', ''), ('copy', '{1000,1010,990}', '')) AS t (v, tps, header);
UPDATE benchprobe.experiment SET method = 1;

-- Soaks.
SELECT pg_temp.plan('soaks', '{old,new,same,fixed,short}', 2, '{"measure": "leak"}');
SELECT pg_temp.soak('soaks', v, rate, extra::jsonb)
FROM (VALUES ('old', 160, '{"after_transaction": 2.1e7}'), ('same', 162, '{"after_statement": 5e6, "ended_by": "budget"}'), ('fixed', 0, '{}'),
             ('short', 0, '{"positions": [1], "private_bytes": [1]}'), ('old', 0, '{"cell": 2, "margin_bytes": null}'),
             ('new', 1000, '{"cell": 2, "margin_bytes": null, "ended_by": "memory_cap", "after_transaction": 6e6}'),
             ('fixed', 0, '{"cell": 2}'), ('short', 9, '{"cell": 2, "used_jit": true, "margin_bytes": 4}'),
             ('same', 0, '{"cell": 2, "status": "skipped", "message": "no JIT"}')) AS t (v, rate, extra);
SELECT pg_temp.soak('soaks', 'new', 3120, jsonb_build_object('censuses', jsonb_agg(jsonb_build_object('at', x, 'private', 100 * x, 'total', 9999 + 50 * x,
           'by_name', jsonb_build_object('Big', 9999, 'Growing', 30 * x, 'Also', 20 * x)) ORDER BY x))), pg_temp.done('soaks') FROM generate_series(1, 8) x;

-- A history.
SELECT pg_temp.pair('night ' || n, CASE WHEN n <= 4 THEN 1000 ELSE 900 END + n % 3, 0.002) FROM generate_series(1, 8) n;
UPDATE benchprobe.experiment SET name = 'history' WHERE id LIKE 'night %';

-- A suite of 16 cells that ran out of time, with turns of two kinds.
SELECT pg_temp.plan('suite', '{15.5,15.6}', 16, '{"clients": 4}'), pg_temp.by_method_2('suite');
SELECT pg_temp.runs('suite', '15.5', 1000, 0, 8, cell, pg_temp.busy(800)),
       pg_temp.runs('suite', '15.6', CASE cell WHEN 3 THEN 950 WHEN 5 THEN 990 ELSE 1005 END, CASE WHEN cell IN (5, 9) THEN 0.03 ELSE 0.01 END,
                    8, cell, pg_temp.busy(CASE cell WHEN 3 THEN 850 ELSE 800 END))
FROM generate_series(1, 14) cell;
SELECT pg_temp.facts('suite', '15.5', '{"version": "15.5"}'), pg_temp.facts('suite', '15.6', '{"version": "15.6"}'),
       pg_temp.add('suite', 'cell', '{"cell": 14, "method": {"sliced": true, "warmup_seconds": 0, "seconds": 1, "resting": "gated"}}'),
       pg_temp.add('suite', 'cell', '{"cell": 2, "slice_ms": 5}'), pg_temp.add('suite', 'until', '{"until": "cleared"}'), pg_temp.done('suite');
UPDATE benchprobe.experiment SET plan = plan || '{"budget": "6m"}' WHERE id = 'suite';

SELECT pg_temp.plan('sweep', cells => 5, axes => '{"workload": "reads"}'), pg_temp.by_method_2('sweep');
UPDATE benchprobe.cell SET clients = ('{1,8,32,128,1536}'::integer[])[cell] WHERE experiment_id = 'sweep';
SELECT pg_temp.runs('sweep', 'old', 1000, 0, 8, cell), pg_temp.runs('sweep', 'new', CASE cell WHEN 5 THEN 4500 ELSE 1000 END, 0.004, 8, cell)
FROM generate_series(1, 5) cell;
SELECT pg_temp.done('sweep');

SELECT pg_temp.pair('cut short', 15.6, 0.02, 4, '{}', '{"metrics": {"is_cut_short": true}}'), pg_temp.by_method_2('cut short');
SELECT pg_temp.pair('other rows', 3000, 0.01), pg_temp.by_method_2('other rows'), pg_temp.answer('other rows', 'old', 1, '12 rows, 3fa9c1d2'),
       pg_temp.answer('other rows', 'new', 1, '9 rows, 07be55a0'), pg_temp.done('other rows');
SELECT pg_temp.pair('retries', 1100, 0.01, 6, '{"errors": 2, "metrics": {"all_transactions": 9000, "retried": 300, "retries": 340}}',
                    '{"errors": 900, "metrics": {"all_transactions": 9900, "retried": 1200, "retries": 2100}}'), pg_temp.by_method_2('retries');
SELECT pg_temp.replay('replay');
SELECT pg_temp.pair('long transactions', 990, 0.05, 6, '{"metrics": {"overrun": 0}}', '{"metrics": {"overrun": 0.07}}'),
       pg_temp.by_method_2('long transactions');
UPDATE benchprobe.experiment SET plan = '{"variant": [{"dsn": "service=a"}]}' WHERE id = 'long transactions';
UPDATE benchprobe.run SET progress_tps = '{900}' WHERE experiment_id = 'long transactions' AND round = 1;
SELECT pg_temp.plan('drift', '{old,new,control}'), pg_temp.by_method_2('drift');
SELECT pg_temp.runs('drift', v, tps, spread, 6, 1, jsonb_build_object('metrics', jsonb_build_object('overrun', overrun)))
FROM (VALUES ('old', 1000, 0, 0), ('new', 990, 0.05, 0.07), ('control', 900, 0.002, 0)) AS t (v, tps, spread, overrun);
SELECT pg_temp.done('drift');

-- Nothing depends on today's date.
UPDATE benchprobe.experiment e SET started_at = timestamptz '2026-01-01 00:00+00' + n * interval '1 day'
FROM (SELECT id, row_number() OVER (ORDER BY started_at) AS n FROM benchprobe.experiment) o WHERE o.id = e.id;
