-- What the variants differ in, and whether that had a chance to show.

-- A name that nobody could see is listed too, since unknown is not equal.
CREATE FUNCTION _differences(id text) RETURNS TABLE (name text, "values" jsonb, known boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH v AS (SELECT * FROM benchprobe.variant WHERE experiment_id = id AND environment <> '{}'),
    -- `settings`, `variables` and `env` are objects, which hold only what was set.
    item AS (
        SELECT DISTINCT key, member
        FROM v, jsonb_each(environment) AS top (key, value)
             LEFT JOIN jsonb_object_keys(CASE WHEN jsonb_typeof(value) = 'object' THEN value END) member ON true
        WHERE member IS NOT NULL OR key NOT IN ('settings', 'variables', 'env')),
    seen AS (
        SELECT CASE key WHEN 'variables' THEN ':' || member WHEN 'env' THEN '$' || member
                        ELSE coalesce(member, key) END AS label,
               v.name AS variant, key,
               CASE WHEN member IS NULL THEN environment->>key
                    WHEN jsonb_typeof(environment->key) = 'object'
                    THEN coalesce(environment->key->>member, 'default') END AS value
        FROM item, v)
    SELECT label, jsonb_object_agg(variant, value), count(value) = count(*)
    FROM seen GROUP BY key, label
    HAVING count(*) > 1 AND (count(DISTINCT value) > 1 OR count(value) < count(*))
       -- Where or when something was built matters only when its version does not tell it apart.
       AND (key <> 'build' OR count(DISTINCT value) > (SELECT count(DISTINCT environment->'version') FROM v))
       AND (key <> 'kernel_build' OR count(DISTINCT value) > (SELECT count(DISTINCT environment->'kernel') FROM v))
    ORDER BY key <> 'version', key, label
$$;
COMMENT ON FUNCTION _differences IS 'Internal: the view differences, for one experiment.';

CREATE VIEW differences AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, d.* FROM experiments e, _differences(e.id) d;
COMMENT ON VIEW differences IS 'What differs between the variants'' environments, or could not be seen.';

-- Arrivals are random, so their count is good only to its square root.
CREATE FUNCTION _behind_rate(id text) RETURNS TABLE (cell integer, variant text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT cell, variant FROM benchprobe.run JOIN benchprobe.cell USING (experiment_id, cell)
    WHERE experiment_id = id AND rate > 0 AND status = 'ok' AND source IS NULL GROUP BY cell, variant
    HAVING sum(transactions) < least(0.95 * sum(rate * seconds), sum(rate * seconds) - 4 * sqrt(sum(rate * seconds)))
$$;
COMMENT ON FUNCTION _behind_rate IS 'Internal: the variants that did not keep up with a fixed rate.';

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
    UNION ALL
    -- Transactions that never started have no latency.
    SELECT cell, v.name, 'the rate was not reached; lower it, or add clients'
    FROM benchprobe._behind_rate(id) b JOIN benchprobe.variant v ON v.experiment_id = id AND b.variant IN (base, v.name)
$$;
COMMENT ON FUNCTION _idle_settings IS 'Internal: the cells in which a difference had no chance to show.';

-- The kernel and its mitigations, at each visit where they could be seen.
CREATE FUNCTION _kernels(id text) RETURNS TABLE (variant text, state jsonb)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT variant, (SELECT jsonb_object_agg(key, value) FROM jsonb_each(environment)
                              WHERE key LIKE 'kernel%' OR key LIKE 'vulnerability %' OR key IN ('store_bypass', 'indirect_branch'))
    FROM benchprobe.visit WHERE experiment_id = id AND environment->>'kernel' IS NOT NULL
$$;
COMMENT ON FUNCTION _kernels IS 'Internal: the states in which each variant was booted.';

-- Why a variant cannot be set against the baseline, in one cell or (with a null) in any.
CREATE FUNCTION _obstacles(id text, base text) RETURNS TABLE (cell integer, variant text, reason text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH v AS (SELECT * FROM benchprobe.variant WHERE experiment_id = id),
    kernel AS (SELECT * FROM benchprobe._kernels(id)),
    answer AS (SELECT * FROM benchprobe.answer WHERE experiment_id = id)
    SELECT NULL::integer, v.name, skipped.name || ': ' || skipped.skipped
    FROM v JOIN v skipped ON skipped.name IN (v.name, base) AND skipped.skipped IS NOT NULL
    UNION ALL
    SELECT NULL, v.name, kernel.variant || ' was booted with more than one kernel or mitigation state'
    FROM v JOIN kernel ON kernel.variant IN (v.name, base) GROUP BY v.name, kernel.variant HAVING count(*) > 1
    UNION ALL
    SELECT NULL, v.name, b.variant || ' was measured on more than one version of PostgreSQL'
    FROM v JOIN benchprobe.visit b ON b.experiment_id = id AND b.variant IN (v.name, base)
    GROUP BY v.name, b.variant HAVING count(DISTINCT b.environment->'version') > 1
    UNION ALL
    -- A start command may change what cannot be seen, and a control is meant to be the same.
    SELECT NULL, v.name, format('%s and %s were booted with the same kernel, and nothing else differs', base, v.name)
    FROM v JOIN v b ON b.name = base AND b.environment = v.environment AND NOT v.is_control AND NOT b.is_control
    WHERE v.name IN (SELECT variant FROM kernel)
      AND NOT (SELECT plan @? '$.variant[*].start ? (@ != null)' FROM benchprobe.experiment e WHERE e.id = $1)
    UNION ALL
    -- Two runs can agree in every figure by chance, but not half of them.
    SELECT cell, variant, format('the same runs were imported as %s and as %s; check their labels', base, variant)
    FROM (SELECT cell, variant, count(*) FILTER (WHERE variant = base) OVER (PARTITION BY cell) AS of_base,
                 bool_or(variant = base) OVER (PARTITION BY cell, tps, transactions, seconds, latency_ms) AS is_shared
          FROM benchprobe.run WHERE experiment_id = id AND import_key IS NOT NULL AND status = 'ok') r
    WHERE variant <> base AND of_base > 0 GROUP BY cell, variant, of_base
    HAVING 2 * count(*) FILTER (WHERE is_shared) >= least(count(*), of_base)
    UNION ALL
    SELECT cell, a.variant, format('the results differ: %s gave %s, and %s %s', base, b.digest, a.variant, a.digest)
    FROM answer a JOIN answer b USING (cell) WHERE b.variant = base AND a.digest <> b.digest
$$;
COMMENT ON FUNCTION _obstacles IS 'Internal: what makes a comparison not_tested, whatever was measured.';
