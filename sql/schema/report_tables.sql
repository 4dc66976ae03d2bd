-- The tables of the reports, as text or as Markdown (`md`).

CREATE FUNCTION _report_comparisons(e experiment, base text, other text, md boolean, compared comparison[]) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH result AS MATERIALIZED (SELECT * FROM benchprobe._results(e.id) WHERE variant IN (base, other)),
    line AS (
        SELECT row_number() OVER (ORDER BY c.cell) AS n, label,
               -- A long label gets a line of its own, to keep the table narrow.
               NOT md AND length(label) > 14 AS apart,
               ARRAY[clients::text, benchprobe._number(b.tps), benchprobe._number(v.tps),
                     benchprobe._change(ratio, low, high),
                     CASE WHEN verdict IN ('slower', 'faster') THEN upper(verdict) ELSE verdict END] AS figures,
               nullif(concat_ws(', ',
                   CASE WHEN c.rate > 0 THEN 'judged on mean ' || benchprobe._number(b.latency_ms) || ' to '
                                             || benchprobe._number(v.latency_ms)
                        WHEN is_long THEN 'mean ' || benchprobe._duration(1e6 * clients / b.tps) || ' to '
                                          || benchprobe._duration(1e6 * clients / v.tps)
                        WHEN b.p50_ms + v.p50_ms IS NULL THEN 'mean ' || benchprobe._duration(1e3 * b.latency_ms) || ' to '
                                                              || benchprobe._duration(1e3 * v.latency_ms)
                        ELSE 'p50 ' || benchprobe._number(b.p50_ms) || ' to ' || benchprobe._number(v.p50_ms) END,
                   CASE WHEN NOT is_long
                        THEN 'p99 ' || benchprobe._number(b.p99_ms) || ' to ' || benchprobe._number(v.p99_ms) || ' ms'
                             || CASE WHEN c.schedule = 'sliced' THEN to_char(100 * unseen, 'FM" ("990.0"% unseen)"') ELSE '' END
                        WHEN ratio > 0 THEN 'too long for percentiles in slices' END,
                   benchprobe._count(b.errors + v.errors, 'error')), '') AS latency
        FROM unnest(compared) c JOIN benchprobe._cells(e.id) USING (cell)
             LEFT JOIN result b ON (b.cell, b.variant) = (c.cell, base)
             LEFT JOIN result v ON (v.cell, v.variant) = (c.cell, other),
             LATERAL (SELECT greatest(b.latency_left_out, v.latency_left_out) AS unseen) u,
             LATERAL (SELECT coalesce(c.schedule = 'sliced' AND unseen > 0.25, false) AS is_long) l
        WHERE c.variant = other),
    grid AS (
        SELECT * FROM benchprobe._table(
            ARRAY['workload', 'clients']
                || CASE WHEN md OR greatest(length(base), length(other)) <= 5
                        THEN ARRAY[base || ' tps', other || ' tps'] ELSE '{base tps,new tps}' END
                || ARRAY['change [' || benchprobe._percent(e.confidence) || ' CI]', 'verdict']
                || CASE WHEN md THEN '{latency}'::text[] END,
            'lrrrll' || CASE WHEN md THEN 'l' ELSE '' END,
            (SELECT array_agg(CASE WHEN apart THEN '' ELSE label END || figures
                              || CASE WHEN md THEN ARRAY[latency] END ORDER BY n) FROM line),
            md) WITH ORDINALITY AS g (text, n))
    SELECT text FROM (
        SELECT n - 1 AS n, 1 AS part, text FROM grid
        UNION ALL SELECT n, 0, benchprobe._plain(label, false) FROM line WHERE apart
        UNION ALL SELECT n, 2, '  ' || latency FROM line WHERE NOT md AND latency IS NOT NULL) lines
    ORDER BY n, part
$$;
COMMENT ON FUNCTION _report_comparisons IS 'Internal: the table of one variant against the baseline.';

-- A row for each variant and a column for each cell, in as many tables as fit the width.
CREATE FUNCTION _report_relative(e experiment, base text, md boolean, compared comparison[]) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH entry AS MATERIALIZED (
        SELECT cell, variant, position, title,
               CASE verdict WHEN 'not_tested' THEN '-  '
                    ELSE benchprobe._number(100 * ratio) || '% ' || translate(left(verdict, 1), 'sfei', 'SF=?') END AS shown
        FROM unnest(compared) c JOIN benchprobe._cells(e.id) USING (cell)
             JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (e.id, c.variant)),
    room AS (SELECT 72 - greatest(max(length(variant)), 7) AS room FROM entry),
    heading AS (
        SELECT cell, title, row_number() OVER (ORDER BY cell) AS n, count(*) OVER () AS total, room,
               md OR sum(greatest(length(title), 8) + 2) OVER () <= room AS fits
        FROM (SELECT DISTINCT cell, title FROM entry) c, room),
    placed AS (
        SELECT cell, title, n, fits, CASE WHEN fits THEN title ELSE '(' || n || ')' END AS head,
               (n - 1) / CASE WHEN md THEN 12 WHEN fits THEN total ELSE greatest(room / 9, 1) END AS part
        FROM heading),
    grid AS (
        SELECT part, array_agg(line ORDER BY position) AS body
        FROM (SELECT part, position, variant || array_agg(shown ORDER BY cell) AS line
              FROM entry JOIN placed USING (cell) GROUP BY part, position, variant) lines GROUP BY part)
    SELECT benchprobe._section(
        CASE WHEN part = 0 THEN format('Relative to %s; 100%% is no cost. S slower, F faster, = equivalent, ? inconclusive, - not tested', base) END,
        ARRAY(SELECT benchprobe._table('variant'::text || heads, 'l' || repeat('r', cardinality(heads)), body, md))
            || ARRAY(SELECT benchprobe._wrap('', legend)), md)
    FROM grid JOIN (SELECT part, array_agg(head ORDER BY n) AS heads,
                           string_agg(head || ' ' || title, ', ' ORDER BY n) FILTER (WHERE NOT fits) AS legend
                    FROM placed GROUP BY part) h USING (part)
    ORDER BY part
$$;
COMMENT ON FUNCTION _report_relative IS 'Internal: every variant in percent of the baseline.';

CREATE FUNCTION _report_results(e experiment, md boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT benchprobe._table(ARRAY['workload', 'clients', 'runs', 'tps', 'spread', CASE e.unit WHEN 'run' THEN 'mean' ELSE 'p50' END,
                                   'p99', 'errors'], 'lrrrrrrr',
        array_agg(ARRAY[label, clients::text, runs::text, benchprobe._number(tps),
                        CASE WHEN runs > 1 THEN benchprobe._count(100 * (tps_max - tps_min) / tps) || '%' END,
                        benchprobe._duration(1000 * CASE e.unit WHEN 'run' THEN latency_ms ELSE p50_ms END),
                        benchprobe._duration(p99_ms * 1000), errors::text] ORDER BY cell), md)
    FROM benchprobe._results(e.id) JOIN benchprobe._cells(e.id) USING (cell)
         JOIN benchprobe.cell c USING (cell)
    WHERE c.experiment_id = e.id
$$;
COMMENT ON FUNCTION _report_results IS 'Internal: the table of an experiment with one variant.';

-- What sizing a server takes. It is printed if there is a running server, a cost, or sysbench.
CREATE FUNCTION _report_capacity(e experiment, md boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    -- Long names are numbered, to keep the table narrow.
    WITH v AS (
        SELECT name, position, CASE WHEN md OR max(length(name)) OVER () <= 10 THEN name ELSE '(' || position || ')' END AS short
        FROM benchprobe.variant WHERE experiment_id = e.id)
    SELECT benchprobe._section(c.title, ARRAY(SELECT benchprobe._table(
        '{variant,tps range,p95,p99,size,rtt,tps/$}', 'lrrrrrr',
        array_agg(ARRAY[short,
                        benchprobe._number(progress_min) || '-' || benchprobe._number(progress_max),
                        benchprobe._duration(p95_ms * 1000), benchprobe._duration(p99_ms * 1000),
                        benchprobe._bytes(database_bytes), benchprobe._duration(round_trip_ms * 1000),
                        benchprobe._number(tps_per_dollar)] ORDER BY position), md))
        || ARRAY(SELECT benchprobe._wrap('', string_agg(short || ' ' || name, ', ' ORDER BY position) FILTER (WHERE short <> name))), md)
    FROM benchprobe._results(e.id) r JOIN benchprobe._cells(e.id) c USING (cell) JOIN v ON v.name = r.variant
    WHERE runs > 0 AND cell IN (SELECT cell FROM benchprobe.cell WHERE experiment_id = e.id AND family IS DISTINCT FROM 'tpch')
      AND e.plan @? '$ ? (exists(@.variant[*] ? (@.dsn != null || @.cost_per_hour != null))
                          || exists(@.workload[*] ? (@.sysbench != null)))'
    GROUP BY cell, c.title ORDER BY cell
$$;
COMMENT ON FUNCTION _report_capacity IS 'Internal: for each cell, the figures that size a server.';

CREATE FUNCTION _report_probe_results(e experiment, md boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT benchprobe._table('{probe,backends,calls,mean,p50,p99,memory}', 'lrrrrrr',
        array_agg(ARRAY[title || CASE WHEN probe <> workload THEN ' ' || probe ELSE '' END,
                        benchprobe._count(backends), benchprobe._count(iterations),
                        benchprobe._duration(mean_us), benchprobe._duration(p50_us),
                        benchprobe._duration(p99_us), benchprobe._bytes(private_bytes)]
                  ORDER BY cell, probe, detail), md)
    FROM benchprobe._probe_results(e.id) JOIN benchprobe._cells(e.id) USING (cell)
         JOIN benchprobe.cell c USING (cell)
    WHERE c.experiment_id = e.id
$$;
COMMENT ON FUNCTION _report_probe_results IS 'Internal: the table of what the target''s backends recorded.';

CREATE FUNCTION _list_experiments(md boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT benchprobe._table('{id,name,status,runs,variants}', 'lllrl',
        array_agg(ARRAY[id, name, status, runs::text, benchprobe._list(variants)] ORDER BY started_at), md)
    FROM benchprobe.experiments
    UNION ALL
    SELECT 'There is no experiment yet; make one with "benchprobe run".'
    WHERE NOT EXISTS (SELECT FROM benchprobe.experiment)
$$;
COMMENT ON FUNCTION _list_experiments IS 'Internal: the table that "benchprobe list" prints.';
