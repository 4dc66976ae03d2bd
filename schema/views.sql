-- The public views and their functions. Each gives one list of the JSON report its column types.

CREATE VIEW results AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest,
       c.workload, c.clients, c.threads, c.protocol, c.scale, c.size, c.rate, c.schedule, r.*
FROM experiments e CROSS JOIN json_to_recordset(_about(e.id, NULL, 'results')::json) AS r (
         cell integer, variant text, runs bigint, failed bigint, message text, tps float8,
         tps_min float8, tps_max float8, errors bigint, latency_ms float8, p50_ms float8,
         p95_ms float8, p99_ms float8, latency_left_out float8, server_cpu_us float8,
         tps_per_dollar float8, progress_min float8, progress_max float8, round_trip_ms float8,
         database_bytes bigint, checkpoints bigint, checkpoint_minutes float8, writing_seconds float8),
     -- OFFSET keeps the planner from judging an experiment once for each of its cells.
     LATERAL (SELECT * FROM cell WHERE (experiment_id, cell) = (e.id, r.cell) OFFSET 0) c;
COMMENT ON VIEW results IS 'Throughput and latency of each variant in each cell, over all rounds.';

CREATE TYPE comparison AS (
    cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
    baseline text, variant text, is_control boolean,
    ratio float8, low float8, high float8,
    verdict text,
    reason text,           -- why there is no verdict, where more time would not give one
    settled boolean,       -- more rounds would change nothing
    schedule text,
    rounds bigint,         -- or boots, or imported runs: those of the side that has fewer
    seconds_needed float8, -- all the time that this cell would need for a decision
    cpu_ratio float8, cpu_disagrees boolean,
    size text,
    rate float8,           -- if set, ratio is the baseline's mean latency over the variant's
    cleared boolean,       -- a slowdown beyond the margin is ruled out
    at_worst float8,       -- the one-sided lower bound of ratio, which cleared rests on
    result text            -- the variant's rows against the baseline's: same, differs or unchecked
);
COMMENT ON TYPE comparison IS 'One variant against the baseline in one cell.';

CREATE FUNCTION compare(name text, baseline text DEFAULT NULL) RETURNS SETOF comparison
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_populate_recordset(NULL::benchprobe.comparison, benchprobe._about($1, $2, 'comparisons')::json)
$$;
COMMENT ON FUNCTION compare IS 'Each variant of an experiment against a baseline, cell by cell.';

CREATE VIEW comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, c.*
FROM experiments e, compare(e.id) c;
COMMENT ON VIEW comparisons IS 'Each variant against its experiment''s first, with interval and verdict.';

CREATE VIEW statement_comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, s.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'statement_comparisons')::json)
     AS s (cell integer, baseline text, variant text, rank bigint, statement text, executions bigint, share float8,
           ratio float8, low float8, high float8, verdict text, cleared boolean, at_worst float8, time_lost float8,
           plan_changed boolean, result text, unchecked text, error text, reason text, rounds bigint)
WHERE e.id IN (SELECT experiment_id FROM replay);
COMMENT ON VIEW statement_comparisons IS 'Each replayed statement against the baseline; rank 1 loses the most time.';

CREATE VIEW metric_comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, m.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'metric_comparisons')::json)
     AS m (cell integer, workload text, clients integer, threads integer, protocol text, scale integer, size text, rate float8,
           baseline text, variant text, is_control boolean, metric text, baseline_value float8, value float8,
           ratio float8, low float8, high float8, verdict text, cleared boolean, reason text, rounds bigint)
WHERE e.id IN (SELECT id FROM experiment WHERE plan ? 'judge');
COMMENT ON VIEW metric_comparisons IS 'Verdicts on p99, in milliseconds, and on peak memory, in bytes; a ratio above 1 is better.';

CREATE VIEW functions AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, f.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'functions')::json)
     AS f (cell integer, workload text, clients integer, threads integer, protocol text, scale integer, size text, rate float8,
           baseline text, variant text, rank bigint, function text, baseline_us float8, change_us float8, low float8, high float8)
WHERE e.id IN (SELECT id FROM experiment WHERE plan ? 'profile');
COMMENT ON VIEW functions IS 'The change in each function''s own time for a transaction; rank 1 is the largest.';

CREATE VIEW bisections AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, b.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'bisections')::json)
     AS b (before text, after text, ratio float8, low float8, high float8, status text, verdict text, subject text,
           detail text, before_bytes float8, after_bytes float8, bytes_per text)
WHERE e.id IN (SELECT experiment_id FROM bisection_step);
COMMENT ON VIEW bisections IS 'Each change that a bisection proved; its status is found, range or none.';

CREATE VIEW geometric_means AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, g.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'geometric_means')::json)
     AS g (baseline text, variant text, queries bigint, left_out bigint, ratio float8, low float8, high float8);
COMMENT ON VIEW geometric_means IS 'Each variant against the first, over all TPC-H-derived queries.';

CREATE VIEW differences AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, d.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'differences')::json) AS d (name text, "values" jsonb, known boolean);
COMMENT ON VIEW differences IS 'What differs between the variants'' environments, or could not be seen.';

CREATE VIEW warnings AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, w.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'warnings')::json) AS w (code text, message text);
COMMENT ON VIEW warnings IS 'Reasons to doubt an experiment, each with a code.';

CREATE FUNCTION find_causes(name text, baseline text DEFAULT NULL)
RETURNS TABLE (cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
               baseline text, variant text, rank bigint, cause text, change_us float8, share float8, detail text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_to_recordset(benchprobe._about($1, $2, 'causes')::json)
         AS c (cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
               baseline text, variant text, rank bigint, cause text, change_us float8, share float8, detail text)
$$;
COMMENT ON FUNCTION find_causes IS 'For each slower or faster cell, where the time went.';

CREATE VIEW causes AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, c.* FROM experiments e, find_causes(e.id) c;
COMMENT ON VIEW causes IS 'The parts of each proven change in a transaction''s time; rank 1 is the largest.';

CREATE TYPE step AS (
    cell integer, workload text, clients integer, threads integer, protocol text, scale integer, size text, rate float8,
    series text,  -- variants, or history
    variant text, -- in a history, whose it is
    before text, after text,
    ratio float8  -- of the level after it to the level before
);
COMMENT ON TYPE step IS 'A lasting change between two neighbours in a series.';

CREATE FUNCTION find_steps(name text) RETURNS SETOF step
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_populate_recordset(NULL::benchprobe.step, benchprobe._about($1, NULL, 'steps')::json)
$$;
COMMENT ON FUNCTION find_steps IS 'The steps among an experiment''s variants, and among the experiments of its name up to it.';

CREATE VIEW steps AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, s.* FROM experiments e, find_steps(e.id) s;
COMMENT ON VIEW steps IS 'Between which two neighbours performance moved and stayed moved.';

CREATE TYPE leak AS (
    cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
    variant text,
    verdict text,
    reason text,                 -- why there is no verdict
    bytes_per_iteration float8,  -- null for a soak that is judged by the clock;
    low float8, high float8,     -- these then bound bytes_per_second
    iterations bigint, bytes_per_second float8, seconds float8,
    ended_by text,
    place text,                  -- the memory contexts that grow, or "outside memory contexts"
    comes_back text,             -- statement, transaction, since or no; null if it was not seen
    change text,                 -- against the baseline: new, worse, same, smaller or fixed
    library text, stack text[]   -- who allocated what was lost outside memory contexts
);
COMMENT ON TYPE leak IS 'The verdict on one soak.';

CREATE FUNCTION find_leaks(name text, baseline text DEFAULT NULL) RETURNS SETOF leak
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_populate_recordset(NULL::benchprobe.leak, benchprobe._about($1, $2, 'leaks')::json)
$$;
COMMENT ON FUNCTION find_leaks IS 'The verdict on each of an experiment''s soaks, against a baseline.';

CREATE VIEW leaks AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, NULL::integer AS pid, NULL AS detail, l.*
FROM experiments e, find_leaks(e.id) l
UNION ALL
SELECT NULL, NULL, NULL, (own->>'pid')::integer, own->>'detail', l.*
FROM json_array_elements(_ask(json_build_object('probe_leaks', _probe_memory()))::json) AS own, json_populate_record(NULL::leak, own) l;
COMMENT ON VIEW leaks IS 'Leak verdicts: of each soak, and (without an experiment) of each backend''s probes.';
