-- What each variant did in each cell, over all rounds.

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
               (array_agg(concat(message, ' (' || source || ')') ORDER BY round) FILTER (WHERE NOT ok))[1] AS message,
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
        WHERE experiment_id = id GROUP BY cell, variant)
    SELECT cell, variant, runs, failed, message, tps, tps_min, tps_max, errors, latency_ms,
           benchprobe._percentile(us, n, 0.50)::float8 / 1000,
           benchprobe._percentile(us, n, 0.95)::float8 / 1000,
           benchprobe._percentile(us, n, 0.99)::float8 / 1000, latency_left_out, server_cpu_us,
           tps / cost_per_hour, progress_min, progress_max, round_trip_ms, database_bytes, checkpoints,
           writing_seconds / 60 / nullif(checkpoints, 0), writing_seconds
    FROM total LEFT JOIN benchprobe._histograms(id) USING (cell, variant)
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

-- The logarithms that verdicts rest on, for each round, boot or imported run. At a fixed rate every
-- variant has the same tps, and the faster one answers sooner.
CREATE FUNCTION _samples(id text)
RETURNS TABLE (cell integer, variant text, sample text, speed float8, thrift float8, seconds float8)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT cell, r.variant, coalesce(boot, round::text), avg(ln(pace)), -avg(ln(nullif(server_cpu_us, 0))), avg(round_seconds)
    FROM benchprobe.run r JOIN benchprobe.cell USING (experiment_id, cell) LEFT JOIN benchprobe.visit USING (experiment_id, visit),
         LATERAL (SELECT CASE WHEN rate IS NULL THEN tps ELSE 1 / nullif(latency_ms, 0) END AS pace) p
    WHERE experiment_id = id AND status = 'ok' AND pace > 0
    GROUP BY 1, 2, 3
$$;
COMMENT ON FUNCTION _samples IS 'Internal: each variant''s speed, and transactions per CPU time, in each sample.';
