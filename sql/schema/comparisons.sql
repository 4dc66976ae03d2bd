-- Summaries and verdicts. The arithmetic is in crates/stats, and docs/method.md explains it.

CREATE FUNCTION _results(id text)
RETURNS TABLE (cell integer, variant text, runs bigint, failed bigint, message text, tps float8,
               tps_min float8, tps_max float8, errors bigint, latency_ms float8, p50_ms float8,
               p95_ms float8, p99_ms float8, latency_left_out float8, server_cpu_us float8,
               tps_per_dollar float8, progress_min float8, progress_max float8, round_trip_ms float8,
               database_bytes bigint, checkpoints bigint, checkpoint_minutes float8, writing_seconds float8)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH total AS (
        SELECT cell, variant, count(*) FILTER (WHERE ok) AS runs,
               count(*) FILTER (WHERE NOT ok) AS failed,
               (array_agg(message ORDER BY round) FILTER (WHERE NOT ok))[1] AS message,
               -- Geometric, so that the ratio of two of these is the ratio that is judged.
               exp(avg(ln(tps)) FILTER (WHERE ok)) AS tps,
               min(tps) FILTER (WHERE ok) AS tps_min, max(tps) FILTER (WHERE ok) AS tps_max,
               sum(errors)::bigint AS errors, avg(latency_ms) FILTER (WHERE ok) AS latency_ms,
               avg(latency_left_out) FILTER (WHERE ok) AS latency_left_out,
               avg(server_cpu_us) FILTER (WHERE ok) AS server_cpu_us,
               min(least_tps) AS progress_min, max(most_tps) AS progress_max,
               percentile_cont(0.5) WITHIN GROUP (ORDER BY (metrics->'round_trip_ms')::float8) AS round_trip_ms,
               max((metrics->>'database_bytes')::bigint) AS database_bytes,
               sum((metrics->'checkpoints')::bigint)::bigint AS checkpoints,
               sum((metrics->'all_seconds')::float8) FILTER (WHERE (metrics->'wrote_rows')::boolean) AS writing_seconds
        FROM benchprobe.run, LATERAL (SELECT status = 'ok' AS ok) o,
             LATERAL (SELECT min(x) AS least_tps, max(x) AS most_tps FROM unnest(progress_tps) AS x) p
        WHERE experiment_id = id GROUP BY cell, variant),
    histogram AS (
        SELECT cell, variant, array_agg(us ORDER BY us) AS us, array_agg(n ORDER BY us) AS n
        FROM (SELECT cell, variant, us, sum(n)::bigint AS n
              FROM benchprobe.run, unnest(bucket_us, bucket_count) AS bucket (us, n)
              WHERE experiment_id = id AND status = 'ok' GROUP BY cell, variant, us) merged
        GROUP BY cell, variant)
    SELECT cell, variant, runs, failed, message, tps, tps_min, tps_max, errors, latency_ms,
           benchprobe._percentile(us, n, 0.50)::float8 / 1000,
           benchprobe._percentile(us, n, 0.95)::float8 / 1000,
           benchprobe._percentile(us, n, 0.99)::float8 / 1000, latency_left_out, server_cpu_us,
           tps / cost_per_hour, progress_min, progress_max, round_trip_ms, database_bytes, checkpoints,
           writing_seconds / 60 / nullif(checkpoints, 0), writing_seconds
    FROM total LEFT JOIN histogram USING (cell, variant)
         JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (id, variant)
$$;
COMMENT ON FUNCTION _results IS 'Internal: the view results, for one experiment.';

CREATE VIEW results AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest,
       c.workload, c.clients, c.threads, c.protocol, c.scale, c.size, c.rate, c.schedule, r.*
FROM experiments e, _results(e.id) r, cell c
WHERE (c.experiment_id, c.cell) = (e.id, r.cell);
COMMENT ON VIEW results IS 'Throughput and latency of each variant in each cell, over all rounds.';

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

-- A name that nobody could see is listed too, since unknown is not equal.
CREATE FUNCTION _differences(id text) RETURNS TABLE (name text, "values" jsonb, known boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH v AS (SELECT * FROM benchprobe.variant WHERE experiment_id = id AND environment <> '{}'),
    -- `settings` and `variables` are objects, which hold only what was set.
    item AS (
        SELECT DISTINCT key, member
        FROM v, jsonb_each(environment) AS top (key, value)
             LEFT JOIN jsonb_object_keys(CASE WHEN jsonb_typeof(value) = 'object' THEN value END) member ON true
        WHERE member IS NOT NULL OR key NOT IN ('settings', 'variables')),
    seen AS (
        SELECT CASE key WHEN 'variables' THEN ':' || member ELSE coalesce(member, key) END AS label,
               v.name AS variant, key,
               CASE WHEN member IS NULL THEN environment->>key
                    WHEN jsonb_typeof(environment->key) = 'object'
                    THEN coalesce(environment->key->>member, 'default') END AS value
        FROM item, v)
    SELECT label, jsonb_object_agg(variant, value), count(value) = count(*)
    FROM seen GROUP BY key, label
    HAVING count(*) > 1 AND (count(DISTINCT value) > 1 OR count(value) < count(*))
       -- Where a build lives matters only when its version does not tell it apart.
       AND (key <> 'build' OR count(DISTINCT value) > (SELECT count(DISTINCT environment->'version') FROM v))
    ORDER BY key <> 'version', key, label
$$;
COMMENT ON FUNCTION _differences IS 'Internal: the view differences, for one experiment.';

CREATE VIEW differences AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, d.* FROM experiments e, _differences(e.id) d;
COMMENT ON VIEW differences IS 'What differs between the variants'' environments, or could not be seen.';

-- Some settings act only now and then. If they differ and never acted, level throughput says nothing
-- about them.
CREATE FUNCTION _idle_settings(id text, base text) RETURNS TABLE (cell integer, variant text, reason text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH differing AS MATERIALIZED (
        SELECT v.key AS variant, d.name, counter, event
        FROM benchprobe._differences(id) d, jsonb_each_text("values") v,
             (VALUES ('^(max_wal_size|min_wal_size|checkpoint_)', 'checkpoints', 'checkpoint'),
                     ('^autovacuum', 'autovacuums', 'autovacuum')) AS slow (pattern, counter, event)
        WHERE d.name ~ pattern AND v.value <> "values"->>base)
    SELECT r.cell, d.variant, format('%s differs, but too few runs saw any %s; raise --budget or --duration', name, event)
    FROM differing d JOIN benchprobe.run r ON r.experiment_id = id AND r.variant IN (base, d.variant)
    GROUP BY r.cell, d.variant, name, event
    HAVING bool_or((metrics->'wrote_rows')::boolean)
       AND count(DISTINCT round) FILTER (WHERE (metrics->counter)::float8 > 0) < count(DISTINCT round) / 2.0
$$;
COMMENT ON FUNCTION _idle_settings IS 'Internal: the cells in which a differing setting had no chance to act.';

CREATE TYPE comparison AS (
    cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
    baseline text, variant text, is_control boolean,
    ratio float8, low float8, high float8,
    verdict text,
    reason text,           -- why there is no verdict, where more time would not give one
    settled boolean,       -- more rounds would change nothing
    schedule text, rounds bigint,
    seconds_needed float8, -- all the time that this cell would need for a decision
    cpu_ratio float8, cpu_disagrees boolean,
    size text,
    rate float8            -- if set, ratio is the baseline's mean latency over the variant's
);
COMMENT ON TYPE comparison IS 'One variant against the baseline in one cell.';

CREATE FUNCTION compare(name text, baseline text DEFAULT NULL) RETURNS SETOF comparison
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH e AS MATERIALIZED (
        SELECT *, benchprobe._baseline(id, $2) AS base FROM benchprobe._experiment($1)),
    planned AS (
        SELECT c.*, e.base, e.margin, v.name AS variant, v.position,
               v.is_control AND e.base = benchprobe._baseline(e.id, NULL) AS is_control,
               (1 - e.confidence) / count(*) OVER () AS alpha
        FROM e JOIN benchprobe.cell c ON c.experiment_id = e.id AND c.measure = 'throughput'
               JOIN benchprobe.variant v ON v.experiment_id = e.id AND v.name <> e.base),
    run AS MATERIALIZED (
        -- At a fixed rate every variant has the same tps, and the faster one answers sooner.
        SELECT cell, round, variant, status, server_cpu_us, round_seconds,
               CASE WHEN rate IS NULL THEN tps ELSE 1 / nullif(latency_ms, 0) END AS pace
        FROM benchprobe.run JOIN benchprobe.cell USING (experiment_id, cell)
        WHERE experiment_id = (SELECT id FROM e)),
    paired AS (
        SELECT v.cell, v.variant, count(*) AS rounds, avg(v.round_seconds) AS round_seconds,
               array_agg(ln(v.pace / b.pace) ORDER BY v.round) AS speed,
               array_agg(ln(b.server_cpu_us / v.server_cpu_us) ORDER BY v.round)
                   FILTER (WHERE b.server_cpu_us > 0 AND v.server_cpu_us > 0) AS thrift
        FROM run v JOIN run b USING (cell, round)
        WHERE b.variant = (SELECT base FROM e) AND v.status = 'ok' AND b.status = 'ok'
          AND v.pace > 0 AND b.pace > 0
        GROUP BY v.cell, v.variant),
    failed AS (SELECT cell, array_agg(DISTINCT variant) AS variants FROM run WHERE status <> 'ok' GROUP BY cell),
    idle AS MATERIALIZED (
        SELECT cell, variant, min(reason) AS reason FROM e, benchprobe._idle_settings(e.id, e.base) GROUP BY 1, 2),
    judged AS (
        SELECT p.*, j.*, coalesce(rounds, 0) AS rounds, round_seconds, thrift,
               CASE WHEN p.variant = ANY (f.variants) THEN p.variant || ' failed'
                    WHEN p.base = ANY (f.variants) THEN p.base || ' failed'
                    WHEN rounds IS NULL THEN coalesce(skipped, 'no round was run')
                    WHEN j.verdict = 'equivalent' THEN idle.reason END AS untested,
               -- If the baseline differs from itself, only a change well beyond that still stands.
               NOT is_control AND abs(j.mean) - coalesce(j.half_width, 'Infinity') <= max(abs(j.mean) + j.half_width)
                   FILTER (WHERE is_control AND j.verdict IN ('slower', 'faster')) OVER (PARTITION BY p.cell)
                   AS uncontrolled
        FROM planned p LEFT JOIN paired USING (cell, variant) LEFT JOIN idle USING (cell, variant)
             LEFT JOIN failed f USING (cell)
             LEFT JOIN benchprobe._judge(speed, coalesce(thrift, '{}'), alpha, margin) j ON true)
    SELECT cell, workload, clients, threads, protocol, scale, base, variant, is_control,
           exp(mean), exp(mean - bounded.h), exp(mean + bounded.h),
           CASE WHEN untested IS NOT NULL THEN 'not_tested'
                WHEN uncontrolled THEN 'inconclusive' ELSE verdict END,
           CASE WHEN untested IS NOT NULL THEN untested
                WHEN uncontrolled THEN 'the baseline differs from itself'
                WHEN witness_disagrees AND verdict = 'inconclusive'
                THEN 'throughput is level, but server CPU per transaction is not' END,
           coalesce(settled, false), schedule, rounds,
           CASE WHEN untested IS NULL THEN ceil(rounds_needed * round_seconds) END,
           (SELECT exp(-avg(x)) FROM unnest(thrift) AS x), coalesce(witness_disagrees, false), size, rate
    -- An interval of more than a millionfold says nothing, and exp() could overflow.
    FROM judged, LATERAL (SELECT CASE WHEN half_width < ln(1e6) THEN half_width END AS h) bounded
    ORDER BY position, cell
$$;
COMMENT ON FUNCTION compare IS 'Each variant of an experiment against a baseline, cell by cell.';

CREATE VIEW comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, c.*
FROM experiments e, compare(e.id) c;
COMMENT ON VIEW comparisons IS 'Each variant against its experiment''s first, with interval and verdict.';

-- The queries' intervals hold all together, so the means of their ends bound the mean.
CREATE FUNCTION _geometric_means(id text, base text)
RETURNS TABLE (baseline text, variant text, queries bigint, left_out bigint, ratio float8, low float8, high float8)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT c.baseline, variant, count(*) FILTER (WHERE tested), count(*) FILTER (WHERE NOT tested),
           exp(avg(ln(ratio)) FILTER (WHERE tested)),
           CASE WHEN bool_and(low > 0 IS TRUE) FILTER (WHERE tested) THEN exp(avg(ln(low)) FILTER (WHERE tested)) END,
           CASE WHEN bool_and(low > 0 IS TRUE) FILTER (WHERE tested) THEN exp(avg(ln(high)) FILTER (WHERE tested)) END
    FROM benchprobe.compare(id, base) c JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (id, c.variant),
         LATERAL (SELECT verdict <> 'not_tested' AS tested) t
    WHERE cell IN (SELECT cell FROM benchprobe.cell WHERE experiment_id = id AND family = 'tpch')
    GROUP BY c.baseline, variant, position ORDER BY position
$$;
COMMENT ON FUNCTION _geometric_means IS 'Internal: the view geometric_means, for one experiment.';

CREATE VIEW geometric_means AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, g.* FROM experiments e, _geometric_means(e.id, NULL) g;
COMMENT ON VIEW geometric_means IS 'Each variant against the first, over all TPC-H-derived queries.';
