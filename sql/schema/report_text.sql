-- The report for people, as text within 72 columns or as Markdown (`md`).

-- PASS only if the experiment finished and every comparison was decided in its favour.
CREATE FUNCTION _headline(id text, baseline text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    e        benchprobe.experiment := benchprobe._experiment(id);
    status   text := benchprobe._status(e);
    findings text[] := benchprobe._findings(id, baseline);
    t        record;
BEGIN
    WITH c AS (SELECT * FROM benchprobe.compare(id, baseline) WITH ORDINALITY)
    SELECT count(*) AS total, min(c.baseline) AS base, count(DISTINCT variant) AS variants,
           min(variant) AS variant, count(*) FILTER (WHERE verdict = 'slower') AS slower,
           count(*) FILTER (WHERE verdict = 'faster') AS faster,
           count(*) FILTER (WHERE verdict = 'inconclusive') AS open,
           count(*) FILTER (WHERE verdict = 'not_tested') AS untested
    INTO t FROM c WHERE NOT is_control OR (SELECT bool_and(is_control) FROM c);
    RETURN CASE WHEN status = 'failed' THEN 'ERROR'
                WHEN findings && '{slower,leak}' THEN 'FAIL'
                WHEN status <> 'done' THEN 'UNSURE'
                WHEN t.total = 0 THEN 'DONE'
                WHEN findings <> '{}' THEN 'UNSURE' ELSE 'PASS' END
        || '  ' || CASE t.variants WHEN 0 THEN e.name WHEN 1 THEN t.variant || ' vs ' || t.base
                                   ELSE t.variants || ' variants vs ' || t.base END
        || ': ' || concat_ws('; ',
            CASE status WHEN 'failed' THEN 'the run failed' WHEN 'done' THEN NULL ELSE status END,
            CASE WHEN t.total = 0 AND status = 'done' THEN
                (SELECT benchprobe._count(count(*), 'run') || ', nothing compared'
                 FROM benchprobe.run WHERE experiment_id = e.id) END,
            CASE WHEN t.total > 0 AND t.slower + t.open + t.untested = 0 AND status = 'done'
                 THEN 'no regression beyond ' || benchprobe._percent(e.margin) END,
            nullif(t.slower, 0) || ' of ' || t.total || ' slower',
            nullif(t.faster, 0) || ' of ' || t.total || ' faster',
            nullif(t.open, 0) || ' of ' || t.total || ' inconclusive',
            nullif(t.untested, 0) || ' of ' || t.total || ' not tested');
END $$;
COMMENT ON FUNCTION _headline IS 'Internal: the first line of a report.';

CREATE FUNCTION _report_comparisons(e experiment, base text, other text, md boolean) RETURNS SETOF text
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
                   'p50 ' || benchprobe._number(b.p50_ms) || ' to ' || benchprobe._number(v.p50_ms),
                   'p99 ' || benchprobe._number(b.p99_ms) || ' to ' || benchprobe._number(v.p99_ms) || ' ms'
                       || CASE WHEN c.schedule <> 'sliced' THEN ''
                               ELSE to_char(100 * greatest(b.latency_left_out, v.latency_left_out),
                                            'FM" ("990.0"% unseen)"') END,
                   CASE WHEN b.p99_ms + v.p99_ms IS NULL AND c.schedule = 'sliced' AND ratio > 0
                        THEN 'latency unseen: transactions outlast a slice' END,
                   benchprobe._count(b.errors + v.errors, 'error')), '') AS latency
        FROM benchprobe.compare(e.id, base) c JOIN benchprobe._cells(e.id) USING (cell)
             LEFT JOIN result b ON (b.cell, b.variant) = (c.cell, base)
             LEFT JOIN result v ON (v.cell, v.variant) = (c.cell, other)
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

CREATE FUNCTION _report_results(e experiment, md boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT benchprobe._table('{workload,clients,runs,tps,spread,p50,p99,errors}', 'lrrrrrrr',
        array_agg(ARRAY[label, clients::text, runs::text, benchprobe._number(tps),
                        CASE WHEN runs > 1 THEN benchprobe._count(100 * (tps_max - tps_min) / tps) || '%' END,
                        benchprobe._duration(p50_ms * 1000), benchprobe._duration(p99_ms * 1000),
                        errors::text] ORDER BY cell), md)
    FROM benchprobe._results(e.id) JOIN benchprobe._cells(e.id) USING (cell)
         JOIN benchprobe.cell c USING (cell)
    WHERE c.experiment_id = e.id
$$;
COMMENT ON FUNCTION _report_results IS 'Internal: the table of an experiment with one variant.';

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

-- The labelled paragraphs under the tables.
CREATE FUNCTION _notes(e experiment, base text) RETURNS TABLE (label text, body text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    compared benchprobe.comparison[] := ARRAY(SELECT c FROM benchprobe.compare(e.id, base) c);
    several  boolean := (SELECT count(DISTINCT variant) > 1 FROM unnest(compared));
BEGIN
    RETURN QUERY SELECT 'Error', e.message WHERE e.message IS NOT NULL;
    RETURN QUERY SELECT 'Error', format('%s in %s: %s', variant,
                                        benchprobe._list(array_agg(title ORDER BY cell)), message)
        FROM benchprobe._results(e.id) JOIN benchprobe._cells(e.id) USING (cell)
        WHERE failed > 0 GROUP BY variant, message ORDER BY min(cell), variant LIMIT 10;
    RETURN QUERY SELECT 'Untested', benchprobe._list(array_agg(title ORDER BY cell)) || ': '
                                    || coalesce(skipped, 'no round was run')
        FROM benchprobe.cell c JOIN benchprobe._cells(e.id) USING (cell)
        WHERE experiment_id = e.id AND measure = 'throughput' AND e.status <> 'failed'
          AND NOT EXISTS (SELECT FROM benchprobe.run r WHERE (r.experiment_id, r.cell) = (e.id, c.cell))
        GROUP BY skipped ORDER BY min(cell);
    RETURN QUERY SELECT 'Needs', string_agg(
            CASE WHEN several THEN variant || ' in ' ELSE '' END || title || ': ' || coalesce(
                reason, 'about ' || benchprobe._duration(seconds_needed * 1e6) || ' in all',
                CASE WHEN rounds < 2 THEN 'more rounds' ELSE 'another margin' END), '; ' ORDER BY ordinality)
        FROM unnest(compared) WITH ORDINALITY JOIN benchprobe._cells(e.id) USING (cell)
        WHERE verdict = 'inconclusive' AND ordinality IN (
            SELECT ordinality FROM unnest(compared) WITH ORDINALITY WHERE verdict = 'inconclusive' LIMIT 12)
        HAVING count(*) > 0;
    RETURN QUERY SELECT 'Method', concat(
            CASE WHEN count(*) < sum(count(*)) OVER ()
                 THEN benchprobe._list(array_agg(title ORDER BY cell)) || ': ' END,
            nullif(min(rounds), max(rounds)) || '-',
            benchprobe._count(max(rounds), CASE WHEN compared = '{}' THEN 'round' ELSE 'paired round' END),
            CASE schedule WHEN 'sliced' THEN format(' in %s ms slices', slice_ms) ELSE ' of whole runs' END,
            ' on ' || concat(nullif(min(cores), max(cores)) || '-') || benchprobe._count(max(cores), 'core'),
            ' (' || schedule_reason || ')', '.',
            CASE schedule WHEN 'sliced' THEN ' Sliced tps is for comparing; it is not capacity.' END)
        FROM benchprobe.cell c JOIN benchprobe._cells(e.id) USING (cell)
             JOIN (SELECT cell, count(DISTINCT round) AS rounds FROM benchprobe.run
                   WHERE experiment_id = e.id AND status = 'ok' GROUP BY cell) done USING (cell)
        WHERE experiment_id = e.id GROUP BY schedule, schedule_reason, slice_ms ORDER BY min(cell);
    RETURN QUERY SELECT 'Server', 'PostgreSQL ' || (environment->>'version')
        FROM benchprobe.variant WHERE experiment_id = e.id AND name = base AND environment->>'version' <> ''
         AND NOT EXISTS (SELECT FROM benchprobe._differences(e.id) d WHERE d.name = 'version');
    RETURN QUERY SELECT 'Differs', d.name || CASE
            -- Long values are in the JSON report and the view.
            WHEN max(length(value)) > 60 OR count(*) > 6 THEN ''
            ELSE ': ' || string_agg(coalesce(nullif(value, ''), CASE WHEN value = '' THEN 'none' END, 'unknown'),
                                    ' vs ' ORDER BY v.name <> base, position) END
        FROM benchprobe._differences(e.id) WITH ORDINALITY d, jsonb_each_text("values") j
             JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (e.id, j.key)
        GROUP BY d.ordinality, d.name HAVING count(value) > 0 ORDER BY d.ordinality;
    RETURN QUERY SELECT 'Differs', 'nothing that could be seen'
        WHERE NOT FOUND AND (SELECT count(*) > 1 FROM benchprobe.variant WHERE experiment_id = e.id);
    RETURN QUERY SELECT 'Unseen', string_agg(name, ', ') FROM benchprobe._differences(e.id)
        WHERE NOT jsonb_path_exists("values", '$.* ? (@ != null)') HAVING count(*) > 0;
    RETURN QUERY SELECT 'Warning', message FROM benchprobe._warnings(e.id, base);
END $$;
COMMENT ON FUNCTION _notes IS 'Internal: the labelled paragraphs of a report.';

CREATE FUNCTION _report(name text, baseline text, md boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    e        benchprobe.experiment := benchprobe._experiment(name);
    base     text := benchprobe._baseline(e.id, baseline);
    headline text := benchprobe._headline(e.id, base);
    others   text[] := ARRAY(SELECT v.name FROM benchprobe.variant v
                             WHERE experiment_id = e.id AND v.name <> base ORDER BY position);
    other    text;
BEGIN
    RETURN QUERY SELECT benchprobe._heading(headline, md);
    FOREACH other IN ARRAY others LOOP
        RETURN QUERY SELECT benchprobe._section(
            CASE WHEN cardinality(others) > 1 THEN other || ' vs ' || base END,
            ARRAY(SELECT benchprobe._report_comparisons(e, base, other, md)), md);
    END LOOP;
    IF others = '{}' THEN
        RETURN QUERY SELECT benchprobe._section('As the clients saw it',
            ARRAY(SELECT benchprobe._report_results(e, md)), md);
        RETURN QUERY SELECT benchprobe._section(
            'Inside the server (memory is the largest backend''s private memory)',
            ARRAY(SELECT benchprobe._report_probe_results(e, md)), md);
    END IF;
    RETURN NEXT '';
    RETURN QUERY SELECT benchprobe._note(label, body, md) FROM benchprobe._notes(e, base);
    RETURN QUERY SELECT benchprobe._command('Repeat', e.command, md);
END $$;
COMMENT ON FUNCTION _report IS 'Internal: an experiment''s report, as text or Markdown.';

CREATE FUNCTION report(name text, baseline text DEFAULT NULL) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS 'SELECT benchprobe._report(name, baseline, false)';
COMMENT ON FUNCTION report(text, text) IS 'An experiment''s report, as text.';

CREATE FUNCTION report_markdown(name text, baseline text DEFAULT NULL) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS 'SELECT benchprobe._report(name, baseline, true)';
COMMENT ON FUNCTION report_markdown IS 'An experiment''s report, as Markdown.';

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
