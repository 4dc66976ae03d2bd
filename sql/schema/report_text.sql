-- The report for people, as text within 72 columns or as Markdown (`md`).

-- PASS only if the experiment finished and every comparison was decided in its favour.
CREATE FUNCTION _headline(id text, baseline text, known comparison[] DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    e        benchprobe.experiment := benchprobe._experiment(id);
    status   text := benchprobe._status(e);
    compared benchprobe.comparison[] := benchprobe._compared(id, baseline, known);
    findings text[] := benchprobe._findings(id, baseline, compared);
    base     text := benchprobe._baseline(id, baseline);
    -- A control is named only when it is all there is.
    others   text[] := ARRAY(SELECT name FROM benchprobe.variant WHERE experiment_id = e.id AND name <> base
                             ORDER BY is_control FETCH FIRST ROW WITH TIES);
    t        record;
    l        record;
BEGIN
    WITH c AS (SELECT * FROM unnest(compared))
    SELECT count(*) AS total, count(*) FILTER (WHERE verdict = 'slower') AS slower,
           count(*) FILTER (WHERE verdict = 'faster') AS faster,
           count(*) FILTER (WHERE verdict = 'inconclusive') AS open,
           count(*) FILTER (WHERE verdict = 'not_tested') AS untested
    INTO t FROM c WHERE NOT is_control OR (SELECT bool_and(is_control) FROM c);
    SELECT count(*) AS total, count(*) FILTER (WHERE change = 'new') AS new,
           count(*) FILTER (WHERE change = 'worse') AS worse, count(*) FILTER (WHERE change = 'fixed') AS fixed,
           count(*) FILTER (WHERE verdict = 'leak' AND change IN ('same', 'smaller')) AS old,
           count(*) FILTER (WHERE verdict = 'leak') AS leaking, count(*) FILTER (WHERE verdict = 'stable') AS stable,
           count(*) FILTER (WHERE verdict = 'inconclusive') AS open,
           count(*) FILTER (WHERE verdict = 'not_tested') AS untested
    INTO l FROM benchprobe.find_leaks(id, baseline);
    RETURN CASE WHEN status = 'failed' THEN 'ERROR'
                WHEN findings && '{slower,leak}' THEN 'FAIL'
                WHEN status <> 'done' THEN 'UNSURE'
                WHEN t.total + l.total = 0 THEN 'DONE'
                WHEN findings <> '{}' THEN 'UNSURE' ELSE 'PASS' END
        || '  ' || CASE cardinality(others) WHEN 0 THEN e.name WHEN 1 THEN others[1] || ' vs ' || base
                                            ELSE cardinality(others) || ' variants vs ' || base END
        || ': ' || concat_ws('; ',
            CASE status WHEN 'failed' THEN 'the run failed' WHEN 'done' THEN NULL ELSE status END,
            CASE WHEN t.total + l.total = 0 AND status = 'done' THEN
                (SELECT concat(benchprobe._count(count(*), 'run'), ', ' || nullif(count(*) FILTER (WHERE r.status <> 'ok'), 0) || ' failed',
                               ', nothing compared')
                 FROM benchprobe.run r WHERE experiment_id = e.id) END,
            CASE WHEN t.total > 0 AND t.slower + t.open + t.untested = 0 AND status = 'done'
                 THEN 'no regression beyond ' || benchprobe._percent(e.margin) END,
            nullif(t.slower, 0) || ' of ' || t.total || ' slower',
            nullif(t.faster, 0) || ' of ' || t.total || ' faster',
            nullif(t.open, 0) || ' of ' || t.total || ' inconclusive',
            nullif(t.untested, 0) || ' of ' || t.total || ' not tested',
            CASE WHEN l.total > 0 AND l.stable = l.total THEN 'no leak' END,
            CASE WHEN l.new + l.worse + l.fixed + l.old = 0 THEN benchprobe._count(nullif(l.leaking, 0), 'leak') END,
            benchprobe._count(nullif(l.new, 0), 'new leak'),
            benchprobe._count(nullif(l.worse, 0), 'leak') || ' worse',
            benchprobe._count(nullif(l.fixed, 0), 'leak') || ' fixed',
            benchprobe._count(nullif(l.old, 0), 'leak') || ' in both',
            benchprobe._count(nullif(l.open, 0), 'soak') || ' inconclusive',
            benchprobe._count(nullif(l.untested, 0), 'soak') || ' not tested');
END $$;
COMMENT ON FUNCTION _headline IS 'Internal: the first line of a report.';

CREATE FUNCTION _report_tables(e experiment, base text, md boolean, compared comparison[]) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    others text[] := ARRAY(SELECT name FROM benchprobe.variant WHERE experiment_id = e.id AND name <> base ORDER BY position);
    other  text;
BEGIN
    IF cardinality(others) > 1 THEN
        RETURN QUERY SELECT benchprobe._report_relative(e, base, md, compared);
    END IF;
    -- With more variants, the intervals are left to the JSON report and the view comparisons.
    FOREACH other IN ARRAY CASE WHEN cardinality(others) <= 4 THEN others ELSE '{}' END LOOP
        RETURN QUERY SELECT benchprobe._section(
            CASE WHEN cardinality(others) > 1 THEN other || ' vs ' || base END,
            ARRAY(SELECT benchprobe._report_comparisons(e, base, other, md, compared)), md);
    END LOOP;
    IF others = '{}' THEN
        RETURN QUERY SELECT benchprobe._section('As the clients saw it',
            ARRAY(SELECT benchprobe._report_results(e, md)), md);
        RETURN QUERY SELECT benchprobe._section(
            'Inside the server (memory is the largest backend''s private memory)',
            ARRAY(SELECT benchprobe._report_probe_results(e, md)), md);
    END IF;
    RETURN QUERY SELECT benchprobe._report_capacity(e, md);
END $$;
COMMENT ON FUNCTION _report_tables IS 'Internal: all the tables of a report.';

CREATE FUNCTION _report(name text, baseline text, md boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    e    benchprobe.experiment := benchprobe._experiment(name);
    base text := benchprobe._baseline(e.id, baseline);
    compared benchprobe.comparison[] := benchprobe._compared(e.id, base);
BEGIN
    RETURN QUERY SELECT benchprobe._heading(benchprobe._headline(e.id, base, compared), md);
    RETURN QUERY SELECT benchprobe._report_tables(e, base, md, compared);
    RETURN NEXT '';
    RETURN QUERY SELECT benchprobe._note(label, body, md) FROM benchprobe._notes(e, base, compared);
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
