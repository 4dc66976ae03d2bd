-- Why a cell is slower or faster. docs/method.md explains the split.

-- Each figure of one variant in one cell, for one transaction. Times are in microseconds.
CREATE FUNCTION _per_transaction(id text, wanted integer, side text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH run AS (
        SELECT r.*, clients, rate FROM benchprobe.run r JOIN benchprobe.cell USING (experiment_id, cell)
        WHERE (experiment_id, cell, variant, status) = (id, wanted, side, 'ok')),
    total AS (
        SELECT sum(transactions) AS measured, sum((metrics->'all_transactions')::float8) AS everything,
               exp(avg(ln(CASE WHEN rate IS NULL THEN 1e6 * clients / tps ELSE nullif(1e3 * latency_ms, 0) END))) AS time_us
        FROM run),
    figure (name, value) AS (
        SELECT 'time', time_us FROM total
        UNION ALL
        SELECT key, sum(value::float8) / nullif(measured, 0)
        FROM total, run, jsonb_each(metrics->'usage') GROUP BY key, measured
        UNION ALL
        SELECT key, sum(value::float8) / nullif(everything, 0)
        FROM total, run, jsonb_each(metrics->'counters') GROUP BY key, everything
        UNION ALL
        SELECT key, value::float8 / nullif((metrics->'all_transactions')::float8, 0)
        FROM benchprobe.explanation, jsonb_each(metrics->'counters')
        WHERE (experiment_id, cell, variant) = (id, wanted, side) AND key LIKE 'statements.%')
    SELECT jsonb_strip_nulls(jsonb_object_agg(name, value)) FROM figure
$$;
COMMENT ON FUNCTION _per_transaction IS 'Internal: what one transaction took and did.';

-- The share of sightings for each wait event whose change is beyond sampling noise (three standard
-- errors, counting a sample as one sighting however many clients it saw).
CREATE FUNCTION _changed_waits(id text, wanted integer, base text, other text)
RETURNS TABLE (event text, before float8, after float8)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH run AS (
        SELECT variant = base AS old, metrics
        FROM (SELECT experiment_id, cell, variant, metrics FROM benchprobe.run WHERE status = 'ok'
              UNION ALL TABLE benchprobe.explanation) seen
        WHERE (experiment_id, cell) = (id, wanted) AND variant IN (base, other)),
    seen AS (SELECT old, key, value::float8 AS n FROM run, jsonb_each(metrics->'waits') WHERE key <> 'Worker'),
    size AS (
        SELECT (SELECT sum(n) FROM seen WHERE old) AS all_old, (SELECT sum(n) FROM seen WHERE NOT old) AS all_new,
               sum((metrics->'wait_samples')::float8) FILTER (WHERE old) AS looks_old,
               sum((metrics->'wait_samples')::float8) FILTER (WHERE NOT old) AS looks_new
        FROM run),
    share AS (
        SELECT key, coalesce(sum(n) FILTER (WHERE old), 0) / all_old AS before,
               coalesce(sum(n) FILTER (WHERE NOT old), 0) / all_new AS after,
               1 / looks_old + 1 / looks_new AS thinness
        FROM seen, size WHERE key NOT IN ('CPU', 'Client:ClientRead') AND looks_old > 0 AND looks_new > 0
        GROUP BY key, all_old, all_new, looks_old, looks_new),
    pooled AS (SELECT *, (before + after) / 2 AS p FROM share)
    -- A wait that is plainly there keeps its pooled share, since its time follows the transaction's.
    SELECT key, CASE WHEN moved THEN before ELSE p END, CASE WHEN moved THEN after ELSE p END
    FROM pooled, LATERAL (SELECT abs(after - before) > 3 * sqrt(p * (1 - p) * thinness) AS moved) m
    WHERE moved OR p > 0.5
$$;
COMMENT ON FUNCTION _changed_waits IS 'Internal: the wait events that the samples can speak for.';

-- What the counters say about a change in the server's CPU, most telling first. `moved` is the
-- logarithm of that change; a counter that moved much less cannot be its cause.
CREATE FUNCTION _evidence(before jsonb, after jsonb, moved float8) RETURNS TABLE (cause text, detail text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT cause, format(template, benchprobe._number(old), benchprobe._number(new))
    FROM (VALUES
        (1, 'temp_files', 'temporary files, %s to %s kB a transaction', '{database.temp_bytes}'::text[], 1024, 1.5, 8),
        (2, 'statements', 'statements, %s to %s a transaction', '{statements.calls}', 1, 1.02, 0.02),
        (3, 'buffers', 'buffers used, %s to %s a transaction', '{database.blks_hit,database.blks_read}', 1, 1.5, 2),
        (4, 'buffer_misses', 'blocks read from outside shared buffers, %s to %s a transaction', '{database.blks_read}', 1, 2, 0.2),
        (5, 'wal', 'WAL, %s to %s bytes a transaction', '{progress.wal_bytes}', 1, 1.2, 40)
        ) AS sign (rank, cause, template, keys, unit, factor, step),
        LATERAL (SELECT sum(coalesce((before->key)::float8, 0)) / unit AS old,
                        sum(coalesce((after->key)::float8, 0)) / unit AS new FROM unnest(keys) AS key) v
    WHERE (new > old) = (moved > 0) AND abs(new - old) >= step
      AND greatest(old, new) >= greatest(factor, exp(abs(moved) / 2)) * least(old, new)
    ORDER BY rank
$$;
COMMENT ON FUNCTION _evidence IS 'Internal: the counters that moved with a change.';

CREATE FUNCTION _plan_changes(id text, wanted integer, base text, other text)
RETURNS TABLE (statement text, before text, after text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT statement, b.shape, v.shape
    FROM benchprobe.plan_shape b JOIN benchprobe.plan_shape v USING (experiment_id, cell, statement)
    WHERE (experiment_id, cell, b.variant, v.variant) = (id, wanted, base, other) AND b.shape <> v.shape
    ORDER BY statement
$$;
COMMENT ON FUNCTION _plan_changes IS 'Internal: the statements whose plans differ between two variants.';

-- The parts add up to the change in a transaction's time. CPU time is stretched by the baseline's
-- queueing: with four clients on a core, a microsecond more of CPU makes each wait four.
CREATE FUNCTION _split(id text, wanted integer, base text, other text)
RETURNS TABLE (rank bigint, cause text, change_us float8, share float8, detail text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH gathered AS MATERIALIZED (
        SELECT benchprobe._per_transaction(id, wanted, base) AS b, benchprobe._per_transaction(id, wanted, other) AS v),
    -- Counters say nothing if only one side has them, or if they hold other people's work.
    unusable AS (
        SELECT ARRAY(SELECT key FROM jsonb_object_keys(b || v) AS key
                     WHERE (key LIKE 'statements.%' AND NOT (b ? 'statements.calls' AND v ? 'statements.calls'))
                        OR (key LIKE '%.%' AND EXISTS (SELECT FROM benchprobe.notice
                                                       WHERE experiment_id = id AND code = 'other_activity'))) AS keys
        FROM gathered),
    raw AS MATERIALIZED (SELECT b - keys AS b, v - keys AS v FROM gathered, unusable),
    wait AS MATERIALIZED (SELECT * FROM benchprobe._changed_waits(id, wanted, base, other)),
    side AS (
        SELECT f, (f->'time')::float8 AS time, cpu, queued, (f->'client_cpu_us')::float8 AS client,
               cpu * (f->'system_us')::float8 / nullif((f->'user_us')::float8 + (f->'system_us')::float8, 0) AS system,
               -- JIT times are by the clock, so they include the wait for a core; and the warm-up's.
               least(cpu, (SELECT coalesce(sum(value::float8), 0) * 1000 FROM jsonb_each(f)
                           WHERE key ~ '^statements.jit_(generation|inlining|optimization|emission)_time$')
                          * coalesce(cpu / nullif(cpu + queued, 0), 1)) AS jit,
               (SELECT coalesce(sum(value::float8), 0) * 1000 FROM jsonb_each(f)
                WHERE key ~ '^statements.total_(plan|exec)_time$') AS executing, is_old
        FROM raw, LATERAL (VALUES (b, true), (v, false)) AS s (f, is_old),
             LATERAL (SELECT (f->'cpu_us')::float8 AS cpu, (f->'queued_us')::float8 AS queued) u),
    pair AS (
        SELECT o, n, n.time - o.time AS change,
               coalesce(greatest(o.time * (1 - (SELECT coalesce(sum(before), 0) FROM wait))
                                 / nullif(o.cpu + o.client, 0), 1), 1) AS stretch
        FROM side o, side n WHERE o.is_old AND NOT n.is_old),
    part (cause, change_us, detail) AS (
        SELECT 'wait ' || event, after * (n).time - before * (o).time,
               format('waiting on %s, %s to %s a transaction', event,
                      benchprobe._duration(before * (o).time), benchprobe._duration(after * (n).time))
        FROM pair, wait
        UNION ALL
        SELECT 'jit', ((n).jit - (o).jit) * stretch,
               format('JIT compilation, %s to %s a transaction', benchprobe._duration((o).jit), benchprobe._duration((n).jit))
        FROM pair WHERE (n).jit + (o).jit > 0
        UNION ALL
        -- Where the server's processes cannot be seen, the statements' own time stands in.
        SELECT coalesce(sign.cause, plain), moved * stretch, concat_ws('; ', sign.detail, measured)
        FROM pair,
             LATERAL (SELECT 'server_cpu', (n).cpu - (n).jit - (o).cpu + (o).jit,
                             format('server CPU %s to %s a transaction', benchprobe._duration((o).cpu), benchprobe._duration((n).cpu))
                             || CASE WHEN ((n).system - (o).system) / nullif((n).cpu - (o).cpu, 0) > 0.67
                                      AND abs((n).cpu / (o).cpu - 1) > 0.2 THEN ', mostly in the kernel' ELSE '' END
                      WHERE (o).cpu > 0 AND (n).cpu > 0
                      UNION ALL
                      SELECT 'execution', (n).executing - (n).jit - (o).executing + (o).jit
                                          - (SELECT coalesce(sum(after * (n).time - before * (o).time), 0) FROM wait),
                             format('statements run for %s to %s a transaction',
                                    benchprobe._duration((o).executing), benchprobe._duration((n).executing))
                      WHERE (o).cpu + (n).cpu IS NULL AND (o).executing > 0 AND (n).executing > 0) AS c (plain, moved, measured)
             LEFT JOIN LATERAL (SELECT * FROM benchprobe._evidence((o).f, (n).f,
                 sign(moved) * abs(ln(coalesce(nullif((n).cpu, 0) / nullif((o).cpu, 0), (n).time / (o).time)))) LIMIT 1) sign ON true
        UNION ALL
        SELECT 'client_cpu', ((n).client - (o).client) * stretch,
               format('pgbench''s CPU %s to %s a transaction', benchprobe._duration((o).client), benchprobe._duration((n).client))
        FROM pair WHERE (o).client + (n).client IS NOT NULL
        UNION ALL
        -- Only the queueing that the change in CPU does not account for.
        SELECT 'run_queue', (n).queued - (o).queued * (n).cpu / (o).cpu,
               format('waiting for a core, %s to %s a transaction', benchprobe._duration((o).queued), benchprobe._duration((n).queued))
        FROM pair WHERE (o).cpu > 0 AND (n).cpu > 0 AND abs((n).cpu / (o).cpu - 1) < abs(change / (o).time) / 2),
    whole AS (
        SELECT * FROM part
        UNION ALL
        SELECT 'remainder', change - (SELECT coalesce(sum(change_us), 0) FROM part), 'not explained by what was measured' FROM pair)
    SELECT row_number() OVER (ORDER BY change_us / nullif(change, 0) DESC), cause, change_us,
           change_us / nullif(change, 0), detail
    FROM whole, pair ORDER BY 1
$$;
COMMENT ON FUNCTION _split IS 'Internal: the parts of the change in a transaction''s time, largest first.';

CREATE FUNCTION _causes(e experiment, compared comparison[])
RETURNS TABLE (cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
               baseline text, variant text, rank bigint, cause text, change_us float8, share float8, detail text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT cell, workload, clients, threads, protocol, scale, c.baseline, variant, s.*
    FROM unnest(compared) c, benchprobe._split(e.id, c.cell, c.baseline, c.variant) s
    WHERE verdict IN ('slower', 'faster') AND NOT is_control AND e.unit <> 'run'
$$;
COMMENT ON FUNCTION _causes IS 'Internal: find_causes(), for comparisons that are at hand.';

CREATE FUNCTION find_causes(name text, baseline text DEFAULT NULL)
RETURNS TABLE (cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
               baseline text, variant text, rank bigint, cause text, change_us float8, share float8, detail text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT c.* FROM benchprobe._experiment($1) e, benchprobe._causes(e, benchprobe._compared(e.id, $2)) c
$$;
COMMENT ON FUNCTION find_causes IS 'For each slower or faster cell, where the time went.';

CREATE VIEW causes AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, c.* FROM experiments e, find_causes(e.id) c;
COMMENT ON VIEW causes IS 'The parts of each proven change in a transaction''s time; rank 1 is the largest.';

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
