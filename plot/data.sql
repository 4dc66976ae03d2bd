-- The rows that each kind of chart is drawn from. Variants first appear in their own order.

CREATE FUNCTION _plot_rows(e experiment, kind text, base text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    names   text[] := ARRAY(SELECT name FROM benchprobe.variant WHERE experiment_id = e.id ORDER BY name <> base, position);
    places  integer[] := benchprobe._series_places(benchprobe._utf8_json(names));
    several boolean := cardinality(names) > 2;
BEGIN
    CASE kind
    WHEN 'forest' THEN RETURN (
        SELECT jsonb_agg(jsonb_build_object('title', CASE WHEN several THEN variant || ', ' ELSE '' END || title,
            'baseline', base, 'margin', e.margin, 'ratio', ratio, 'low', low, 'high', high, 'verdict', verdict)
            -- As in the report, it has the one-sided bound that cleared it.
            || CASE WHEN cleared AND verdict = 'inconclusive'
                    THEN jsonb_build_object('low', at_worst, 'high', ratio, 'verdict', 'cleared') ELSE '{}' END
            ORDER BY cell, array_position(names, variant))
        FROM benchprobe.compare(e.id, base) JOIN benchprobe._cells(e.id) USING (cell) WHERE verdict <> 'not_tested');
    WHEN 'clients' THEN RETURN (
        SELECT jsonb_agg(r ORDER BY array_position(names, variant), cell) FROM (
            SELECT cell, label AS panel, variant, clients, bool_or(schedule = 'sliced') AS is_sliced,
                   (array_agg(round(tps::numeric, 4) ORDER BY round))[:50] AS tps
            FROM benchprobe.run JOIN benchprobe.cell USING (experiment_id, cell) JOIN benchprobe._cells(e.id) USING (cell)
            WHERE experiment_id = e.id AND status = 'ok' AND tps > 0.001 AND rate IS NULL AND label IN (
                SELECT label FROM benchprobe._cells(e.id) JOIN benchprobe.cell c USING (cell)
                WHERE c.experiment_id = e.id GROUP BY label HAVING count(DISTINCT clients) > 1)
            GROUP BY cell, label, variant, clients HAVING clients > 0) r);
    WHEN 'relative' THEN RETURN (
        WITH compared AS MATERIALIZED (
            SELECT cell, variant, ratio, low, high, verdict FROM benchprobe.compare(e.id, base) WHERE verdict <> 'not_tested')
        SELECT jsonb_agg(to_jsonb(c) || jsonb_build_object('panel', title, 'step', s.ratio)
                         ORDER BY places[array_position(names, c.variant)], array_position(names, c.variant), cell)
        FROM (TABLE compared UNION ALL SELECT DISTINCT cell, base, 1, NULL::float8, NULL::float8, 'baseline' FROM compared) c
             JOIN benchprobe._cells(e.id) USING (cell)
             LEFT JOIN (SELECT cell, after AS variant, ratio FROM benchprobe.find_steps(e.id) WHERE series = 'variants') s USING (cell, variant));
    WHEN 'memory' THEN RETURN (
        SELECT jsonb_agg(jsonb_build_object('panel', label, 'variant', variant, 'by_clock', margin_bytes IS NULL,
                                            'positions', positions, 'bytes', private_bytes) ORDER BY array_position(names, variant), cell)
        FROM benchprobe.soak JOIN benchprobe._cells(e.id) USING (cell)
        WHERE experiment_id = e.id AND status = 'ok' AND cardinality(positions) > 1);
    WHEN 'latency' THEN RETURN (
        -- In slices, the mean follows from the throughput, and so covers the transactions that were not timed too.
        WITH sliced AS (
            SELECT cell, variant, 1e3 * clients / exp(avg(ln(tps))) AS mean_ms,
                   sum(latency_left_out * coalesce(transactions, 1)) / nullif(sum(coalesce(transactions, 1)), 0) AS left_out
            FROM benchprobe.run JOIN benchprobe.cell USING (experiment_id, cell)
            WHERE experiment_id = e.id AND status = 'ok' AND schedule = 'sliced' AND tps > 0 AND clients > 0
            GROUP BY cell, variant, clients)
        SELECT jsonb_agg(jsonb_build_object('panel', title, 'variant', variant, 'us', us, 'counts', n, 'mean_ms', mean_ms,
                                            'left_out', CASE WHEN 0 < ANY (n) THEN coalesce(left_out, 0) ELSE 1 END)
                         ORDER BY array_position(names, variant), cell)
        FROM benchprobe._histograms(e.id) FULL JOIN sliced USING (cell, variant)
             JOIN benchprobe._cells(e.id) USING (cell) JOIN benchprobe.cell c USING (cell)
        WHERE c.experiment_id = e.id AND (0 < ANY (n) OR mean_ms > 0) AND family IS DISTINCT FROM 'tpch');
    WHEN 'timeline' THEN RETURN (
        SELECT jsonb_agg(r ORDER BY array_position(names, variant), cell, n) FROM (
            SELECT cell, title AS panel, variant, progress_seconds AS interval, progress_tps AS tps,
                   row_number() OVER (PARTITION BY cell, variant ORDER BY round) AS n
            FROM benchprobe.run JOIN benchprobe._cells(e.id) USING (cell)
            WHERE experiment_id = e.id AND status = 'ok' AND cardinality(progress_tps) > 1) r
        WHERE n <= 12);
    WHEN 'causes' THEN RETURN (
        SELECT jsonb_agg(jsonb_build_object('panel', CASE WHEN several THEN variant || ', ' ELSE '' END || title,
                                            'cause', cause, 'us', change_us) ORDER BY cell, array_position(names, variant), rank)
        FROM benchprobe.find_causes(e.id, base) JOIN benchprobe._cells(e.id) USING (cell) WHERE change_us IS NOT NULL);
    ELSE
        RAISE 'there is no chart "%"', kind USING ERRCODE = 'invalid_parameter_value',
              HINT = 'The kinds are forest, clients, relative, memory, latency, timeline and causes.';
    END CASE;
END $$;
COMMENT ON FUNCTION _plot_rows IS 'Internal: what a chart shows; null if the experiment has none of that.';
