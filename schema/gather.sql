-- Selects what is stored of an experiment, in the shape of crates/model, and asks about it.

CREATE AGGREGATE _merged(bigint[], bigint[]) (sfunc = _merge_step, stype = internal, finalfunc = _merge_end);
COMMENT ON AGGREGATE _merged(bigint[], bigint[]) IS 'Internal: the sum of histograms, as its ascending values and then their counts.';

CREATE FUNCTION _histograms(id text) RETURNS TABLE (cell integer, variant text, us bigint[], n bigint[])
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT cell, variant, halves[:cardinality(halves) / 2], halves[cardinality(halves) / 2 + 1:]
    FROM (SELECT cell, variant, benchprobe._merged(bucket_us, bucket_count) AS halves
          FROM benchprobe.run WHERE experiment_id = id AND status = 'ok' GROUP BY cell, variant) merged
    WHERE halves <> '{}'
$$;
COMMENT ON FUNCTION _histograms IS 'Internal: each variant''s latencies in each cell, merged over its runs.';

CREATE FUNCTION _probe_results(id text)
RETURNS TABLE (cell integer, variant text, probe text, detail text, backends bigint,
               iterations bigint, mean_us float8, p50_us float8, p95_us float8, p99_us float8,
               max_us float8, private_bytes bigint, rss_bytes bigint, context_bytes bigint)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH total AS (
        SELECT cell, variant, probe, detail, count(DISTINCT (round, pid)) AS backends,
               sum(iterations)::bigint AS iterations,
               sum(mean_us * iterations) / sum(iterations)::float8 AS mean_us, max(max_us) AS max_us,
               max(private_bytes) AS private, max(rss_bytes) AS rss, max(context_bytes) AS contexts
        FROM benchprobe.run_backend WHERE experiment_id = id GROUP BY 1, 2, 3, 4),
    histogram AS (
        SELECT cell, variant, probe, detail,
               array_agg(ns ORDER BY ns) AS ns, array_agg(n ORDER BY ns) AS n
        FROM (SELECT cell, variant, probe, detail, ns, sum(n)::bigint AS n
              FROM benchprobe.run_probe, unnest(bucket_ns, bucket_count) AS bucket (ns, n)
              WHERE experiment_id = id GROUP BY 1, 2, 3, 4, 5) merged
        GROUP BY 1, 2, 3, 4)
    SELECT cell, variant, probe, detail, backends, iterations, mean_us,
           least(benchprobe._percentile(ns, n, 0.50)::float8 / 1000, max_us),
           least(benchprobe._percentile(ns, n, 0.95)::float8 / 1000, max_us),
           least(benchprobe._percentile(ns, n, 0.99)::float8 / 1000, max_us),
           max_us, private, rss, contexts
    FROM total JOIN histogram USING (cell, variant, probe, detail)
$$;
COMMENT ON FUNCTION _probe_results IS 'Internal: the view probe_results, for one experiment.';

CREATE VIEW probe_results AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest,
       c.workload, c.clients, c.threads, c.protocol, c.scale, r.*
FROM experiments e, _probe_results(e.id) r, cell c
WHERE (c.experiment_id, c.cell) = (e.id, r.cell);
COMMENT ON VIEW probe_results IS 'What the targets'' backends recorded in each cell, over all rounds.';

CREATE VIEW statements AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, cell, variant, s.key AS statement,
       calls, coalesce(total_exec_time, 0) / calls AS mean_exec_ms, plans / calls AS plans_per_call,
       (coalesce(shared_blks_hit, 0) + coalesce(shared_blks_read, 0)) / calls AS buffers_per_call,
       coalesce(temp_blks_written, 0) / calls AS temp_blocks_per_call,
       coalesce(wal_bytes, 0) / calls AS wal_bytes_per_call, jit_functions / calls AS jit_functions_per_call
FROM experiments e JOIN explanation r ON r.experiment_id = e.id, jsonb_each(metrics->'statements') s,
     jsonb_to_record(s.value) AS rise (calls float8, total_exec_time float8, plans float8, shared_blks_hit float8,
         shared_blks_read float8, temp_blks_written float8, wal_bytes float8, jit_functions float8)
WHERE calls > 0;
COMMENT ON VIEW statements IS 'What pg_stat_statements counted for each statement, cell and variant.';

CREATE FUNCTION _history(e experiment) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH earlier AS (
        SELECT id, started_at FROM benchprobe.experiment
        WHERE (name, unit) = (e.name, 'round') AND e.unit = 'round' AND started_at <= e.started_at
        ORDER BY started_at DESC LIMIT 1000)
    SELECT array_to_json(ARRAY(SELECT json_build_object('id', id,
        'variants', ARRAY(SELECT json_build_object('name', name, 'position', position, 'is_control', is_control)
                          FROM benchprobe.variant WHERE experiment_id = id ORDER BY position),
        'cells', ARRAY(SELECT c FROM benchprobe.cell c WHERE experiment_id = id),
        'runs', ARRAY(SELECT r FROM (SELECT cell, variant, round, tps, latency_ms FROM benchprobe.run
                                     WHERE experiment_id = id AND status = 'ok') r))
        FROM earlier WHERE (SELECT count(*) > 1 FROM earlier) ORDER BY started_at, id))
$$;
COMMENT ON FUNCTION _history IS 'Internal: the experiments of this one''s name, up to it.';

-- What is costly to select is left out unless `want`, as in _about(), needs it.
CREATE FUNCTION _stored(e experiment, want text) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT to_json(x) FROM (SELECT e.*,
        benchprobe._status(e) AS outcome, to_char(e.started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI') AS started_utc,
        ARRAY(SELECT v FROM benchprobe.variant v WHERE experiment_id = e.id ORDER BY position) AS variants,
        ARRAY(SELECT c FROM benchprobe.cell c WHERE experiment_id = e.id ORDER BY cell) AS cells,
        ARRAY(SELECT v FROM benchprobe.visit v WHERE experiment_id = e.id ORDER BY visit) AS visits,
        ARRAY(SELECT a FROM benchprobe.answer a WHERE experiment_id = e.id) AS answers,
        ARRAY(SELECT w FROM benchprobe.work w WHERE experiment_id = e.id) AS work,
        (SELECT r FROM benchprobe.replay r WHERE experiment_id = e.id) AS replay,
        ARRAY(SELECT n FROM benchprobe.notice n WHERE experiment_id = e.id ORDER BY seq) AS notices,
        ARRAY(SELECT s FROM benchprobe.soak s WHERE experiment_id = e.id AND (is_report OR want IN ('leaks', 'gate'))) AS soaks,
        ARRAY(SELECT x FROM benchprobe.explanation x WHERE experiment_id = e.id) AS explanations,
        ARRAY(SELECT p FROM benchprobe.plan_shape p WHERE experiment_id = e.id AND (is_report OR want = 'statement_comparisons')) AS plan_shapes,
        ARRAY(SELECT p FROM benchprobe.profile p WHERE experiment_id = e.id AND (is_report OR want = 'functions')) AS profiles,
        ARRAY(SELECT step FROM benchprobe.bisection_step WHERE experiment_id = e.id ORDER BY seq) AS bisection_steps,
        ARRAY(SELECT h FROM benchprobe._histograms(e.id) h WHERE is_report OR want = 'results') AS histograms,
        ARRAY(SELECT p FROM benchprobe._probe_results(e.id) p WHERE is_report ORDER BY probe, detail) AS probes,
        ARRAY(SELECT to_jsonb(s) - '{experiment,experiment_id,latest}'::text[] FROM benchprobe.statements s
              WHERE experiment_id = e.id AND is_report) AS statements,
        CASE WHEN is_report OR want IN ('steps', 'gate') THEN benchprobe._history(e) ELSE '[]' END AS history
        FROM (SELECT want IN ('text', 'markdown', 'html', 'json', 'junit', 'bencher') AS is_report) w) x
$$;
COMMENT ON FUNCTION _stored IS 'Internal: what is stored of an experiment, but for its runs.';

CREATE FUNCTION _about(name text, baseline text, want text, charts json DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET extra_float_digits = 1 AS $$
    WITH e AS MATERIALIZED (SELECT benchprobe._experiment($1) AS e),
    piece (about, run) AS (
        SELECT json_build_object('want', want, 'baseline', benchprobe._baseline((e).id, baseline), 'charts', charts,
                                 'experiment', benchprobe._stored(e, want)), NULL::json FROM e
        UNION ALL
        SELECT NULL, to_json(r) FROM (
            SELECT cell, round, variant, visit, status, message, tps, transactions, seconds, round_seconds, errors, latency_ms,
                   p50_ms, p95_ms, p99_ms, latency_left_out, progress_seconds, progress_tps, server_cpu_us, metrics, source
            FROM benchprobe.run WHERE experiment_id = (SELECT (e).id FROM e)
             AND want NOT IN ('titles', 'compares_kernels', 'differences', 'leaks')) r)
    SELECT convert_from(benchprobe._judging(convert_to(about::text, encoding), convert_to(run::text, encoding)), 'UTF8')
    FROM piece, benchprobe._encoding() AS encoding
$$;
COMMENT ON FUNCTION _about IS 'Internal: a report on an experiment, or one list of its JSON report.';

CREATE FUNCTION _cells(id text) RETURNS TABLE (cell integer, label text, title text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_to_recordset(benchprobe._about(id, NULL, 'titles')::json) AS t (cell integer, label text, title text)
$$;
COMMENT ON FUNCTION _cells IS 'Internal: short names for an experiment''s cells.';

CREATE FUNCTION _probe_memory() RETURNS json
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH series AS (
        SELECT pid, began_at, json_build_object(
                   'status', 'ok', 'iterations', max(iteration), 'seconds', extract(epoch FROM max(sampled_at) - began_at),
                   'positions', array_agg(iteration ORDER BY iteration), 'private_bytes', array_agg(private_bytes ORDER BY iteration),
                   'censuses', json_agg(json_build_object('at', iteration, 'private', private_bytes, 'total', context_bytes,
                                                          'by_name', contexts) ORDER BY iteration)) AS soak
        FROM benchprobe.memory WHERE iteration IS NOT NULL AND private_bytes IS NOT NULL
        GROUP BY pid, began_at)
    SELECT array_to_json(ARRAY(SELECT r FROM (
        SELECT pid, probe, detail, iterations, soak,
               (SELECT rss_anon_bytes + swap_bytes FROM pg_stat_get_activity(t.pid) a, benchprobe._process_memory(a.pid)
                WHERE a.backend_start = t.backend_start) AS private_bytes_now
        FROM benchprobe.timing t JOIN series USING (pid, began_at)) r))
$$;
COMMENT ON FUNCTION _probe_memory IS 'Internal: each record of this database''s own probes, as a soak.';
