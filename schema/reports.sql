-- The reports. crates/report lays them out.

CREATE FUNCTION report() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET extra_float_digits = 1 AS $$
    SELECT unnest(string_to_array(benchprobe._ask(json_build_object('probe_report', json_build_object(
        'probes', ARRAY(SELECT s FROM benchprobe.summary s ORDER BY probe, detail),
        'memory', benchprobe._probe_memory(), 'losses', (SELECT l FROM benchprobe.losses l)))), E'\n'))
$$;
COMMENT ON FUNCTION report() IS 'This database''s own probe results, as text.';

CREATE FUNCTION report(name text, baseline text DEFAULT NULL) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(string_to_array(benchprobe._about(name, baseline, 'text'), E'\n'))
$$;
COMMENT ON FUNCTION report(text, text) IS 'An experiment''s report, as text.';

CREATE FUNCTION report_markdown(name text, baseline text DEFAULT NULL) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(string_to_array(benchprobe._about(name, baseline, 'markdown'), E'\n'))
$$;
COMMENT ON FUNCTION report_markdown IS 'An experiment''s report, as Markdown.';

CREATE FUNCTION report_json(name text, baseline text DEFAULT NULL) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._about(name, baseline, 'json')::jsonb
$$;
COMMENT ON FUNCTION report_json IS 'An experiment''s report, for programs.';

CREATE FUNCTION report_junit(name text, baseline text DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._about(name, baseline, 'junit')
$$;
COMMENT ON FUNCTION report_junit IS 'An experiment''s report, as JUnit XML.';

CREATE FUNCTION report_bencher(name text, baseline text DEFAULT NULL) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._about(name, baseline, 'bencher')::jsonb
$$;
COMMENT ON FUNCTION report_bencher IS 'An experiment''s figures, in the Bencher Metric Format.';

CREATE FUNCTION _charts(name text, baseline text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id   text := (benchprobe._experiment(name)).id;
    hint text;
BEGIN
    IF to_regprocedure('benchprobe.plot(text, text, text)') IS NULL THEN
        RETURN json_build_object('missing_for', current_setting('server_version_num')::integer / 10000);
    END IF;
    RETURN json_build_object('drawn', array_remove(ARRAY(
        SELECT benchprobe.plot(id, kind, baseline) FROM unnest('{relative,forest,memory,causes,clients,latency,timeline}'::text[]) AS kind
        WHERE kind <> 'relative' OR (SELECT count(*) > 2 FROM benchprobe.variant WHERE experiment_id = id)), NULL));
EXCEPTION WHEN feature_not_supported OR external_routine_exception OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN json_build_object('failed', ARRAY[SQLERRM, hint]);
END $$;
COMMENT ON FUNCTION _charts IS 'Internal: the charts that an experiment has data for, or why there are none.';

CREATE FUNCTION report_html(name text, baseline text DEFAULT NULL) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._about(name, baseline, 'html', benchprobe._charts(name, baseline))
$$;
COMMENT ON FUNCTION report_html IS 'An experiment''s report, as one offline page with its charts.';

-- Each command of an experiment with --only ends as done, but the experiment is not while it lacks boots.
CREATE FUNCTION _listed() RETURNS SETOF experiments
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT id, name, started_at,
           CASE WHEN status <> 'done' OR id NOT IN (SELECT id FROM benchprobe.experiment WHERE unit = 'boot') THEN status
                WHEN (benchprobe._about(id, NULL, 'gate')::jsonb->'lacks_boots')::boolean THEN 'incomplete' ELSE status END,
           latest, variants, runs
    FROM benchprobe.experiments ORDER BY started_at
$$;
COMMENT ON FUNCTION _listed IS 'Internal: the rows of "benchprobe list".';

CREATE FUNCTION _list_experiments(md boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT benchprobe._ask(json_build_object('list', json_build_object(
        'as_markdown', md, 'experiments', ARRAY(SELECT e FROM benchprobe._listed() e))))
$$;
COMMENT ON FUNCTION _list_experiments IS 'Internal: the table that "benchprobe list" prints.';
