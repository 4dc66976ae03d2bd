-- Where a series of variants, or of experiments, moved and stayed moved. The rule is in crates/stats.

CREATE TYPE step AS (
    cell integer, workload text, clients integer, threads integer, protocol text, scale integer, size text, rate float8,
    series text,  -- variants, or history
    variant text, -- in a history, whose it is
    before text, after text,
    ratio float8  -- of the level after it to the level before
);
COMMENT ON TYPE step IS 'A lasting change between two neighbours in a series.';

CREATE FUNCTION find_steps(name text) RETURNS SETOF step
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH e AS MATERIALIZED (SELECT * FROM benchprobe._experiment($1)),
    cell AS MATERIALIZED (
        SELECT c.*, benchprobe._axes(c) || jsonb_build_array(rate) AS axes, (1 - confidence) / count(*) OVER () AS alpha, margin
        FROM e JOIN benchprobe.cell c ON experiment_id = e.id AND measure = 'throughput'),
    member AS MATERIALIZED (
        SELECT v.name AS variant, position FROM e JOIN benchprobe.variant v ON experiment_id = e.id AND NOT is_control),
    ordered AS MATERIALIZED (
        SELECT variant, place FROM (SELECT array_agg(variant ORDER BY position) AS names FROM member HAVING count(*) >= 3) n,
               unnest(names, benchprobe._series_places(benchprobe._utf8_json(names))) AS o (variant, place)
        WHERE place IS NOT NULL),
    -- Earlier experiments of this name and shape. With several variants, each counts against their baseline.
    earlier AS MATERIALIZED (
        SELECT x.id, x.started_at FROM e JOIN benchprobe.experiment x ON (x.name, x.unit) = (e.name, e.unit) AND x.started_at <= e.started_at
        WHERE e.unit = 'round'
          AND (SELECT count(*) FROM benchprobe.variant WHERE experiment_id = x.id AND NOT is_control) = (SELECT count(*) FROM member)
          AND ((SELECT count(*) = 1 FROM member) OR benchprobe._baseline(x.id, NULL) = benchprobe._baseline(e.id, NULL))
        ORDER BY x.started_at DESC LIMIT 1000),
    sample (series, cell, variant, place, label, speed) AS (
        -- What a round's variants share is the machine's drift.
        SELECT 'variants', cell, NULL, place::float8, variant,
               speed - CASE unit WHEN 'round' THEN avg(speed) OVER (PARTITION BY cell, sample) ELSE 0 END
        FROM e, benchprobe._samples(e.id) JOIN ordered USING (variant) WHERE EXISTS (SELECT FROM ordered)
        UNION ALL
        SELECT 'history', now.cell, m.variant, extract(epoch FROM started_at)::float8, x.id, speed
        FROM earlier x CROSS JOIN
             LATERAL (SELECT cell, position, name, speed - CASE WHEN (SELECT count(*) = 1 FROM member) THEN 0
                             ELSE min(speed) FILTER (WHERE position = 1) OVER (PARTITION BY cell, sample) END AS speed
                      FROM benchprobe._samples(x.id) s JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (x.id, s.variant)) s
             -- By name; or by place, if the variant there has only been renamed.
             JOIN member m ON m.variant = s.name OR (m.position = s.position AND s.name NOT IN (SELECT variant FROM member)
                 AND NOT EXISTS (SELECT FROM benchprobe.variant WHERE (experiment_id, name) = (x.id, m.variant))),
             benchprobe.cell c, cell now
        WHERE (SELECT count(*) >= 3 FROM earlier) AND (c.experiment_id, c.cell) = (x.id, s.cell)
          AND now.axes = benchprobe._axes(c) || jsonb_build_array(c.rate) AND now.schedule IS NOT DISTINCT FROM c.schedule),
    point AS (
        SELECT series, cell, variant, place, label, avg(speed) AS mean, count(*)::float8 AS samples, var_pop(speed) * count(*) AS squares
        FROM sample WHERE speed IS NOT NULL GROUP BY series, cell, variant, place, label),
    line AS (
        SELECT series, cell, variant, array_agg(label ORDER BY place) AS labels, array_agg(mean ORDER BY place) AS means,
               array_agg(samples ORDER BY place) AS samples, array_agg(squares ORDER BY place) AS squares
        FROM point GROUP BY series, cell, variant)
    SELECT cell, workload, clients, threads, protocol, scale, size, rate, series, variant, labels[at], labels[at + 1], exp(change)
    FROM line JOIN cell USING (cell), benchprobe._find_steps(means, samples, squares, alpha, margin)
    ORDER BY series DESC, cell, variant, at
$$;
COMMENT ON FUNCTION find_steps IS 'The steps among an experiment''s variants, and among the experiments of its name up to it.';

CREATE VIEW steps AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, s.* FROM experiments e, find_steps(e.id) s;
COMMENT ON VIEW steps IS 'Between which two neighbours performance moved and stayed moved.';

CREATE FUNCTION _step_notes(e experiment) RETURNS TABLE (label text, body text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT CASE series WHEN 'history' THEN 'History' ELSE 'Step' END,
           concat(variant || ', ', before, ' to ', after, ': ', benchprobe._list(array_agg(
               title || ' ' || split_part(benchprobe._change(ratio, NULL, NULL), ' ', 1) ORDER BY abs(ln(ratio)) DESC, cell)))
    FROM benchprobe.find_steps(e.id) JOIN benchprobe._cells(e.id) USING (cell)
    GROUP BY series, variant, before, after ORDER BY series DESC, sum(abs(ln(ratio))) DESC LIMIT 12
$$;
COMMENT ON FUNCTION _step_notes IS 'Internal: the steps in words, the largest first.';
