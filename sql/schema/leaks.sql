-- Leak verdicts, for soaks and for this database's own probes. The rule is in crates/stats.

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
    change text                  -- against the baseline: new, worse, same, smaller or fixed
);
COMMENT ON TYPE leak IS 'The verdict on one soak.';

-- `censuses` is an array of {at, private, total, by_name} in order of `at`. Of those after the
-- warm-up, this compares an early one with a late one: in each half the smallest, since a census may
-- fall in the middle of a sort.
CREATE FUNCTION _leak_place(censuses jsonb) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH later AS (
        SELECT census, ntile(2) OVER (ORDER BY n) AS half
        FROM jsonb_array_elements(censuses) WITH ORDINALITY AS c (census, n)
        WHERE (census->'at')::float8 >= (censuses->-1->'at')::float8 / 4),
    least_of AS (SELECT DISTINCT ON (half) half, census FROM later ORDER BY half, (census->'total')::float8),
    pair AS (
        SELECT a.census AS first, z.census AS last, (z.census->'private')::float8 - (a.census->'private')::float8 AS grown,
               (z.census->'total')::float8 - (a.census->'total')::float8 AS inside
        FROM least_of a, least_of z WHERE a.half = 1 AND z.half = 2),
    growing AS (
        SELECT key, growth FROM pair, jsonb_each(last->'by_name'),
               LATERAL (SELECT value::float8 - coalesce((first->'by_name'->key)::float8, 0) AS growth) g
        WHERE growth >= inside / 5 ORDER BY growth DESC LIMIT 3)
    SELECT concat_ws(' and ',
        CASE WHEN inside >= grown / 4
             THEN 'in ' || coalesce((SELECT string_agg(key, ', ') FROM growing), 'memory contexts') END,
        CASE WHEN inside < grown * 3 / 5 THEN 'outside memory contexts' END)
    FROM pair WHERE grown > 0
$$;
COMMENT ON FUNCTION _leak_place IS 'Internal: where a backend''s memory grew.';

CREATE FUNCTION find_leaks(name text, baseline text DEFAULT NULL) RETURNS SETOF leak
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH e AS MATERIALIZED (SELECT id, benchprobe._baseline(id, $2) AS base FROM benchprobe._experiment($1)),
    judged AS (
        SELECT c.cell, workload, clients, threads, protocol, scale, v.name AS variant, position,
               v.name = e.base AS is_base, s.margin_bytes IS NULL AS by_clock, j.rate, j.low, j.high,
               iterations, seconds, ended_by, censuses, after_statement, after_transaction,
               CASE WHEN s.status = 'ok' THEN coalesce(j.verdict, 'inconclusive') ELSE 'not_tested' END AS verdict,
               CASE WHEN s.status IS NULL THEN 'no soak was run'
                    WHEN s.status <> 'ok' THEN s.message
                    WHEN j.verdict IS NULL THEN 'the soak was too short' END AS reason,
               -- Memory has come back if it is nearer its level after the warm-up than its last.
               ((SELECT min(b) FROM unnest(private_bytes[cardinality(private_bytes) / 4:]) AS b)
                + private_bytes[cardinality(private_bytes)]) / 2 AS halfway
        FROM e JOIN benchprobe.cell c ON c.experiment_id = e.id AND c.measure = 'leak'
               JOIN benchprobe.variant v ON v.experiment_id = e.id AND NOT v.is_control
               LEFT JOIN benchprobe.soak s ON (s.experiment_id, s.cell, s.variant) = (e.id, c.cell, v.name)
               LEFT JOIN benchprobe._judge_leak(positions, private_bytes, margin_bytes, used_jit) j
                    ON s.status = 'ok')
    SELECT v.cell, v.workload, v.clients, v.threads, v.protocol, v.scale, v.variant, v.verdict, v.reason,
           CASE WHEN NOT v.by_clock THEN v.rate END, v.low, v.high, v.iterations,
           CASE WHEN v.by_clock THEN v.rate ELSE v.rate * v.iterations / nullif(v.seconds, 0) END,
           v.seconds, v.ended_by,
           CASE WHEN v.verdict = 'leak' THEN benchprobe._leak_place(v.censuses) END,
           CASE WHEN v.verdict <> 'leak' THEN NULL
                WHEN v.after_statement < v.halfway THEN 'statement'
                WHEN v.after_transaction < v.halfway THEN 'transaction'
                WHEN v.after_transaction IS NOT NULL THEN 'no' END,
           CASE WHEN v.is_base THEN NULL
                WHEN (b.verdict, v.verdict) = ('stable', 'stable') THEN 'same'
                WHEN (b.verdict, v.verdict) = ('stable', 'leak')
                THEN CASE WHEN v.low > b.high OR b.by_clock <> v.by_clock THEN 'new' ELSE 'same' END
                WHEN (b.verdict, v.verdict) = ('leak', 'stable')
                THEN CASE WHEN v.high < b.low OR b.by_clock <> v.by_clock THEN 'fixed' ELSE 'same' END
                WHEN v.verdict <> 'leak' OR b.by_clock <> v.by_clock THEN NULL
                WHEN v.low > b.high AND v.rate > apart * b.rate THEN 'worse'
                WHEN b.verdict <> 'leak' THEN NULL
                WHEN v.high < b.low AND apart * v.rate < b.rate THEN 'smaller'
                ELSE 'same' END
    FROM judged v JOIN judged b ON b.cell = v.cell AND b.is_base,
         -- By the clock, a faster build leaks faster.
         LATERAL (SELECT CASE WHEN v.by_clock THEN 2 ELSE 1.1 END AS apart) a
    ORDER BY v.cell, NOT v.is_base, v.position
$$;
COMMENT ON FUNCTION find_leaks IS 'The verdict on each of an experiment''s soaks, against a baseline.';

CREATE FUNCTION _own_leaks() RETURNS TABLE (pid integer, detail text, leak leak)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH series AS (
        SELECT pid, began_at, max(iteration) AS iterations,
               extract(epoch FROM max(sampled_at) - began_at)::float8 AS seconds,
               array_agg(iteration::float8 ORDER BY iteration) AS positions,
               array_agg(private_bytes::float8 ORDER BY iteration) AS bytes,
               (min(private_bytes) + max(private_bytes)) / 2 AS halfway,
               jsonb_agg(jsonb_build_object('at', iteration, 'private', private_bytes, 'total', context_bytes,
                                            'by_name', contexts) ORDER BY iteration) AS censuses
        FROM benchprobe.memory WHERE iteration IS NOT NULL AND private_bytes IS NOT NULL
        GROUP BY pid, began_at)
    SELECT pid, detail, ROW(
           NULL, probe, 1, NULL, NULL, NULL, NULL, coalesce(verdict, 'inconclusive'),
           CASE WHEN verdict IS NULL THEN 'the soak was too short' END,
           rate, low, high, t.iterations, rate * s.iterations / nullif(seconds, 0), seconds, NULL,
           CASE WHEN verdict = 'leak' THEN benchprobe._leak_place(censuses) END,
           CASE WHEN verdict = 'leak' THEN
               (SELECT CASE WHEN rss_anon_bytes + swap_bytes < halfway THEN 'since' END
                FROM pg_stat_get_activity(t.pid) a, benchprobe._process_memory(a.pid)
                WHERE a.backend_start = t.backend_start) END,
           NULL)::benchprobe.leak
    FROM benchprobe.timing t JOIN series s USING (pid, began_at)
         LEFT JOIN benchprobe._judge_leak(positions, bytes, CASE probe WHEN 'jit' THEN 4096 ELSE 16 END,
                                          probe = 'jit') ON true
$$;
COMMENT ON FUNCTION _own_leaks IS 'Internal: the verdict on each record of this database''s own probes.';

CREATE VIEW leaks AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, NULL::integer AS pid, NULL AS detail, l.*
FROM experiments e, find_leaks(e.id) l
UNION ALL
SELECT NULL, NULL, NULL, pid, detail, (leak).* FROM _own_leaks();
COMMENT ON VIEW leaks IS 'Leak verdicts: of each soak, and (without an experiment) of each backend''s probes.';

CREATE FUNCTION _describe_leak(l leak) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE l.verdict
        WHEN 'leak' THEN concat_ws(', ', 'LEAK +' || rate || ' ' || extent, l.place, CASE l.comes_back
            WHEN 'statement' THEN 'given back when the statement ends'
            WHEN 'transaction' THEN 'given back when the transaction ends'
            WHEN 'since' THEN 'since given back'
            WHEN 'no' THEN 'kept after the transaction ends' END)
        WHEN 'stable' THEN 'stable, under ' || bound || ' ' || extent
        WHEN 'inconclusive' THEN 'inconclusive' || coalesce(': ' || l.reason, ', up to ' || bound || ' ' || extent)
                                 || '; soak for longer'
        ELSE 'not_tested: ' || l.reason END
        || CASE l.ended_by WHEN 'memory_cap' THEN ' (stopped at the memory cap)'
                           WHEN 'budget' THEN ' (stopped by the budget)' ELSE '' END
        || coalesce('; ' || CASE WHEN l.change IN ('new', 'worse', 'fixed') THEN upper(l.change)
                                 WHEN l.verdict = 'leak' THEN l.change END, '')
    FROM (SELECT l.bytes_per_iteration IS NULL AS by_clock) a,
         LATERAL (SELECT CASE WHEN by_clock THEN '/s' ELSE '/iteration' END AS per) p,
         LATERAL (SELECT benchprobe._bytes(coalesce(l.bytes_per_iteration, l.bytes_per_second)) || per AS rate,
                         benchprobe._bytes(greatest(ceil(l.high), 1)) || per AS bound,
                         'over ' || CASE WHEN by_clock THEN benchprobe._duration(l.seconds * 1e6)
                                         ELSE benchprobe._count(l.iterations) END AS extent) t
$$;
COMMENT ON FUNCTION _describe_leak IS 'Internal: a leak verdict in words.';
