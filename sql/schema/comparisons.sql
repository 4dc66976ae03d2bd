-- Verdicts. The arithmetic is in crates/stats, and docs/method.md explains it.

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
    rate float8            -- if set, ratio is the baseline's mean latency over the variant's
);
COMMENT ON TYPE comparison IS 'One variant against the baseline in one cell.';

CREATE FUNCTION compare(name text, baseline text DEFAULT NULL) RETURNS SETOF comparison
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH e AS MATERIALIZED (
        SELECT *, benchprobe._baseline(id, $2) AS base FROM benchprobe._experiment($1)),
    planned AS (
        SELECT c.*, e.base, e.margin, v.name AS variant, v.position,
               CASE e.unit WHEN 'boot' THEN coalesce((e.plan->>'boots')::integer, 3) END AS boots,
               v.is_control AND e.base = benchprobe._baseline(e.id, NULL) AS is_control,
               e.unit,
               (1 - e.confidence) / count(*) OVER (PARTITION BY CASE WHEN e.unit <> 'round' THEN v.name END) AS alpha
        FROM e JOIN benchprobe.cell c ON c.experiment_id = e.id AND c.measure = 'throughput'
               JOIN benchprobe.variant v ON v.experiment_id = e.id AND v.name <> e.base),
    sample AS MATERIALIZED (SELECT s.* FROM e, benchprobe._samples(e.id) s),
    side AS MATERIALIZED (
        SELECT cell, variant, count(*) AS samples, array_agg(speed ORDER BY speed) AS speed,
               array_agg(thrift ORDER BY thrift) FILTER (WHERE thrift IS NOT NULL) AS thrift, avg(thrift) AS mean_thrift
        FROM sample WHERE (SELECT unit FROM e) <> 'round' GROUP BY cell, variant),
    evidence AS (
        SELECT cell, v.variant, count(*) AS rounds, avg(v.seconds) AS round_seconds,
               array_agg(v.speed - b.speed ORDER BY sample) AS speed,
               array_agg(v.thrift - b.thrift ORDER BY sample) FILTER (WHERE v.thrift - b.thrift IS NOT NULL) AS thrift,
               avg(v.thrift - b.thrift) AS mean_thrift, NULL::float8[] AS base_speed, NULL::float8[] AS base_thrift
        FROM sample v JOIN sample b USING (cell, sample)
        WHERE b.variant = (SELECT base FROM e) AND (SELECT unit FROM e) = 'round'
        GROUP BY cell, v.variant
        UNION ALL
        SELECT cell, v.variant, least(v.samples, b.samples), NULL, v.speed, v.thrift, v.mean_thrift - b.mean_thrift, b.speed, b.thrift
        FROM side v JOIN side b USING (cell) WHERE b.variant = (SELECT base FROM e)),
    obstacle AS MATERIALIZED (
        SELECT cell, variant, min(reason) AS reason FROM e, benchprobe._obstacles(e.id, e.base) GROUP BY 1, 2),
    -- A connection that was lost, and came back, spoils only its own run.
    failed AS MATERIALIZED (
        SELECT cell, array_agg(DISTINCT variant) AS variants FROM benchprobe.run r
        WHERE experiment_id = (SELECT id FROM e) AND status <> 'ok' AND NOT (metrics @> '{"is_lost": true}' AND EXISTS (
            SELECT FROM benchprobe.run later WHERE (later.experiment_id, later.cell, later.variant, later.status)
                                                   = (r.experiment_id, r.cell, r.variant, 'ok') AND later.round > r.round))
        GROUP BY cell),
    idle AS MATERIALIZED (
        SELECT cell, variant, min(reason) AS reason FROM e, benchprobe._idle_settings(e.id, e.base) GROUP BY 1, 2),
    judged AS (
        SELECT p.*, j.*, coalesce(rounds, 0) AS rounds, round_seconds, mean_thrift,
               -- An imported run that failed keeps its variant from passing, but hides no slowdown.
               CASE WHEN unit = 'run' AND j.verdict IN ('slower', 'inconclusive') THEN o.reason
                    WHEN p.variant = ANY (f.variants) THEN p.variant || ' failed'
                    WHEN p.base = ANY (f.variants) THEN p.base || ' failed'
                    WHEN o.reason IS NOT NULL THEN o.reason
                    WHEN rounds IS NULL THEN coalesce(skipped, CASE unit WHEN 'round' THEN 'no round was run'
                                                                         ELSE 'one side has no run' END)
                    WHEN j.verdict = 'equivalent' THEN idle.reason END AS untested,
               -- If the baseline differs from itself, only a change well beyond that still stands.
               NOT is_control AND abs(j.mean) - coalesce(j.half_width, 'Infinity') <= max(abs(j.mean) + j.half_width)
                   FILTER (WHERE is_control AND j.verdict IN ('slower', 'faster')) OVER (PARTITION BY p.cell)
                   AS uncontrolled
        FROM planned p LEFT JOIN evidence USING (cell, variant) LEFT JOIN idle USING (cell, variant)
             LEFT JOIN failed f USING (cell)
             LEFT JOIN obstacle here USING (cell, variant)
             LEFT JOIN (SELECT variant, reason FROM obstacle WHERE cell IS NULL) anywhere USING (variant)
             CROSS JOIN LATERAL (SELECT least(here.reason, anywhere.reason) AS reason) o
             LEFT JOIN benchprobe._judge(speed, thrift, alpha, margin, base_speed, base_thrift) j ON true)
    SELECT cell, workload, clients, threads, protocol, scale, base, variant, is_control,
           exp(mean), exp(mean - bounded.h), exp(mean + bounded.h),
           CASE WHEN untested IS NOT NULL THEN 'not_tested'
                -- Welch's interval does not allow for stopping at the first verdict.
                WHEN uncontrolled OR rounds < boots THEN 'inconclusive' ELSE verdict END,
           CASE WHEN untested IS NOT NULL THEN untested
                WHEN uncontrolled THEN 'the baseline differs from itself'
                WHEN witness_disagrees AND verdict = 'inconclusive'
                THEN 'throughput is level, but server CPU per transaction is not'
                WHEN unit <> 'round' AND rounds = 1 THEN 'one ' || unit || ' is one sample'
                WHEN rounds < boots THEN format('it has had %s of %s boots', rounds, boots) END,
           coalesce(settled, false), schedule, rounds,
           CASE WHEN untested IS NULL THEN ceil(rounds_needed * round_seconds) END,
           exp(-mean_thrift), coalesce(witness_disagrees, false), size, rate
    -- An interval of more than a millionfold says nothing, and exp() could overflow.
    FROM judged, LATERAL (SELECT CASE WHEN half_width < ln(1e6) THEN half_width END AS h) bounded
    ORDER BY position, cell
$$;
COMMENT ON FUNCTION compare IS 'Each variant of an experiment against a baseline, cell by cell.';

CREATE FUNCTION _compared(id text, baseline text, known comparison[] DEFAULT NULL) RETURNS comparison[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(known, ARRAY(SELECT c FROM benchprobe.compare(id, baseline) c))
$$;
COMMENT ON FUNCTION _compared IS 'Internal: compare(), unless the caller knows it. A report works it out once.';

CREATE VIEW comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, c.*
FROM experiments e, compare(e.id) c;
COMMENT ON VIEW comparisons IS 'Each variant against its experiment''s first, with interval and verdict.';

-- A round of all the queries is one sample of their mean. Where runs are not paired, the queries'
-- intervals hold all together, so the means of their ends bound it.
CREATE FUNCTION _geometric_means(id text, base text)
RETURNS TABLE (baseline text, variant text, queries bigint, left_out bigint, ratio float8, low float8, high float8)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH query AS MATERIALIZED (
        SELECT c.*, verdict <> 'not_tested' AS tested FROM benchprobe.compare(id, base) c
        WHERE EXISTS (SELECT FROM benchprobe.cell WHERE experiment_id = id AND family = 'tpch')
          AND cell IN (SELECT cell FROM benchprobe.cell WHERE experiment_id = id AND family = 'tpch')),
    total AS (
        SELECT baseline, variant, count(*) FILTER (WHERE tested) AS queries, count(*) FILTER (WHERE NOT tested) AS left_out,
               avg(ln(ratio)) FILTER (WHERE tested) AS mean,
               CASE WHEN bool_and(low IS NOT NULL) FILTER (WHERE tested) THEN avg(ln(low)) FILTER (WHERE tested) END AS low,
               avg(ln(high)) FILTER (WHERE tested) AS high
        FROM query GROUP BY baseline, variant),
    sample AS MATERIALIZED (SELECT * FROM benchprobe._samples(id))
    SELECT baseline, t.variant, queries, left_out, exp(t.mean), exp(bounds[1]), CASE WHEN bounds[1] IS NOT NULL THEN exp(bounds[2]) END
    FROM total t JOIN benchprobe.variant p ON (p.experiment_id, p.name) = (id, t.variant) JOIN benchprobe.experiment e ON e.id = $1
         LEFT JOIN benchprobe._judge(ARRAY(
             SELECT avg(v.speed - b.speed) FROM sample v JOIN sample b USING (cell, sample) JOIN query q USING (cell)
             WHERE e.unit = 'round' AND tested AND (v.variant, b.variant, q.variant) = (t.variant, t.baseline, t.variant)
             GROUP BY sample HAVING count(*) = queries ORDER BY sample),
             NULL, (1 - confidence) / (SELECT count(*) FROM total), margin, NULL, NULL) j ON half_width < ln(1e6),
         LATERAL (SELECT CASE WHEN half_width IS NULL THEN ARRAY[low, high]
                              ELSE ARRAY[least(j.mean - half_width, t.mean), greatest(j.mean + half_width, t.mean)] END AS bounds) b
    ORDER BY position
$$;
COMMENT ON FUNCTION _geometric_means IS 'Internal: the view geometric_means, for one experiment.';

CREATE VIEW geometric_means AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, g.* FROM experiments e, _geometric_means(e.id, NULL) g;
COMMENT ON VIEW geometric_means IS 'Each variant against the first, over all TPC-H-derived queries.';

-- A boot that was interrupted before its first run does not count.
CREATE FUNCTION _boots(e experiment) RETURNS TABLE (variant text, boots bigint, wanted integer, last_visit integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT v.name, count(DISTINCT boot), coalesce((e.plan->>'boots')::integer, 3), max(visit)
    FROM benchprobe.variant v LEFT JOIN benchprobe.visit b ON (b.experiment_id, b.variant) = (e.id, v.name)
         AND (is_whole OR visit IN (SELECT visit FROM benchprobe.run WHERE experiment_id = e.id))
    WHERE v.experiment_id = e.id AND e.unit = 'boot' GROUP BY v.name
$$;
COMMENT ON FUNCTION _boots IS 'Internal: how many boots each variant has had, and should have.';

-- The variant with the fewest boots, while any has fewer than the plan asks for.
CREATE FUNCTION _next_boot(e experiment) RETURNS TABLE (variant text, boots bigint, wanted integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT variant, boots, wanted
    FROM benchprobe._boots(e) JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (e.id, variant)
    WHERE boots < wanted ORDER BY boots, last_visit NULLS FIRST, position LIMIT 1
$$;
COMMENT ON FUNCTION _next_boot IS 'Internal: which variant to boot next.';
