-- Output that was saved elsewhere. crates/formats reads it; this gives it variants, cells and rounds.

CREATE FUNCTION _axes(c cell) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_array(c.family, c.workload, c.scale, c.protocol, c.clients, c.threads)
$$;
COMMENT ON FUNCTION _axes IS 'Internal: what makes cells the same, but for their rate.';

-- For the records of 0.1.0, whose runs have no claims. They get the cells that they had then.
CREATE FUNCTION _import_runs(id text, runs jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted record;
BEGIN
    -- pgbench does not print its rate, so runs at about one tps are taken to have had one.
    FOR wanted IN
        SELECT DISTINCT family, workload, scale, protocol, clients, threads, CASE WHEN is_paced THEN tps END AS tps
        FROM jsonb_to_recordset(runs) AS r (family text, workload text, scale integer, protocol text,
                                            clients integer, threads integer, is_paced boolean, tps float8)
        ORDER BY 1 NULLS FIRST, 2, 3, 4, 5, 6, 7 DESC
    LOOP
        INSERT INTO benchprobe.cell (experiment_id, cell, family, workload, scale, protocol, clients, threads, rate, measure)
        SELECT id, coalesce(max(cell), 0) + 1, wanted.family, wanted.workload, wanted.scale, wanted.protocol, wanted.clients,
               wanted.threads, round(wanted.tps::numeric, 1 - floor(log(wanted.tps))::integer), 'throughput'
        FROM benchprobe.cell c WHERE experiment_id = id
        HAVING count(*) FILTER (WHERE measure = 'throughput' AND workload = wanted.workload
            AND (family, scale, protocol, clients, threads, rate IS NULL) IS NOT DISTINCT FROM
                (wanted.family, wanted.scale, wanted.protocol, wanted.clients, wanted.threads, wanted.tps IS NULL)
            AND coalesce(abs(ln(rate / wanted.tps)) < 0.15, true)) = 0;
        IF (SELECT count(*) > 1000 FROM benchprobe.cell WHERE experiment_id = id) THEN
            RAISE 'these are more than 1000 cells' USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Import fewer workloads, scales and client counts under one name.';
        END IF;
    END LOOP;

    WITH known AS MATERIALIZED (
        SELECT cell, rate, benchprobe._axes(c) AS axes FROM benchprobe.cell c WHERE experiment_id = id AND measure = 'throughput'),
    placed AS (
        SELECT DISTINCT ON (n) n, run, cell, run->>'variant' AS variant
        FROM jsonb_array_elements(runs) WITH ORDINALITY AS r (run, n)
             JOIN known ON axes = jsonb_build_array(run->'family', run->'workload', run->'scale', run->'protocol', run->'clients', run->'threads')
                       AND (rate IS NULL) = (NOT (run->'is_paced')::boolean OR run->>'tps' IS NULL)
        WHERE NOT EXISTS (SELECT FROM benchprobe.run WHERE (experiment_id, import_key) = (id, r.run->>'import_key'))
        ORDER BY n, abs(ln(rate / (run->>'tps')::float8))),
    numbered AS (
        SELECT run, cell, row_number() OVER (PARTITION BY cell, variant ORDER BY n)
               + coalesce((SELECT max(round) FROM benchprobe.run o WHERE (experiment_id, o.cell, o.variant) = (id, p.cell, p.variant)), 0) AS round
        FROM placed p)
    INSERT INTO benchprobe.run
    SELECT r.* FROM numbered n, jsonb_populate_record(NULL::benchprobe.run,
        run || jsonb_build_object('experiment_id', id, 'cell', n.cell, 'round', n.round,
                                  'metrics', jsonb_strip_nulls(jsonb_build_object('version', run->'version')))) r;
END $$;
COMMENT ON FUNCTION _import_runs IS 'Internal: stores the imported runs that are not there yet.';

-- A run's cell depends on the other runs, so each record may move earlier ones. Those without a
-- claim stay, and others can join them.
CREATE FUNCTION _place_runs(id text, runs jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimants jsonb;
    places    jsonb;
BEGIN
    -- They wait in cell 0, which is none.
    INSERT INTO benchprobe.run
    SELECT r.* FROM jsonb_array_elements(runs) WITH ORDINALITY AS u (run, n), jsonb_populate_record(NULL::benchprobe.run,
        run || jsonb_build_object('experiment_id', id, 'cell', 0, 'round', n, 'metrics', jsonb_strip_nulls(jsonb_build_object(
            'version', run->'version', 'printed_by', run->'printed_by', 'is_measured', run->'is_measured', 'claim', run->'claim')))) r
    ON CONFLICT DO NOTHING;

    SELECT coalesce(jsonb_agg(jsonb_build_object('variant', variant, 'claim', claim)), '[]') INTO claimants FROM (
        SELECT DISTINCT variant, coalesce(metrics->'claim', jsonb_build_object(
            'family', family, 'workload', workload, 'scale', scale, 'protocol', protocol, 'clients', clients, 'threads', threads,
            'is_paced', rate IS NOT NULL, 'pace', CASE WHEN rate IS NOT NULL THEN
                jsonb_build_object('kind', 'stored', 'rate', rate, 'low', rate / 1.05, 'high', rate * 1.05) END)) AS claim
        FROM benchprobe.run LEFT JOIN benchprobe.cell USING (experiment_id, cell) WHERE experiment_id = id) each_once;
    places := benchprobe._ask(json_build_object('place', claimants));

    WITH placed AS MATERIALIZED (
        SELECT claimant->>'variant' AS variant, claimant->'claim' AS claim, benchprobe._axes(c) || jsonb_build_array(c.rate) AS axes, c
        FROM ROWS FROM (jsonb_array_elements(claimants), jsonb_array_elements(places)) AS u (claimant, place),
             jsonb_populate_record(NULL::benchprobe.cell, place) c),
    known AS (
        SELECT cell, benchprobe._axes(c) || jsonb_build_array(c.rate) AS axes
        FROM benchprobe.cell c WHERE experiment_id = id AND measure = 'throughput'),
    fresh AS (
        INSERT INTO benchprobe.cell AS made (experiment_id, cell, family, workload, scale, protocol, clients, threads, rate, measure)
        SELECT id, (SELECT coalesce(max(cell), 0) FROM benchprobe.cell WHERE experiment_id = id)
                   + row_number() OVER (ORDER BY family NULLS FIRST, workload, scale, protocol, clients, threads, rate DESC),
               family, workload, scale, protocol, clients, threads, rate, 'throughput'
        FROM (SELECT DISTINCT ON (axes) (c).* FROM placed WHERE axes NOT IN (SELECT axes FROM known)) wanted
        RETURNING cell, benchprobe._axes(made) || jsonb_build_array(rate) AS axes),
    -- One object serves as an index, since the planner knows nothing of rows that are so new.
    homes AS MATERIALIZED (
        SELECT jsonb_object_agg(jsonb_build_array(variant, claim)::text, cell) AS cells
        FROM placed JOIN (TABLE known UNION ALL TABLE fresh) every_cell USING (axes)),
    moved AS MATERIALIZED (
        SELECT r.ctid AS address, cell, variant, round, home
        FROM benchprobe.run r, CAST((TABLE homes)->jsonb_build_array(variant, metrics->'claim')::text AS integer) AS home
        WHERE experiment_id = id AND home <> cell),
    numbered AS (
        SELECT address, home, row_number() OVER (PARTITION BY home, variant ORDER BY cell = 0, cell, round)
               + coalesce((SELECT max(round) FROM benchprobe.run o WHERE (experiment_id, o.cell, o.variant) = (id, m.home, m.variant)), 0) AS round
        FROM moved m)
    UPDATE benchprobe.run r SET cell = home, round = n.round FROM numbered n WHERE r.ctid = address;

    DELETE FROM benchprobe.cell c WHERE experiment_id = id AND measure = 'throughput'
        AND NOT EXISTS (SELECT FROM benchprobe.run r WHERE (r.experiment_id, r.cell) = (id, c.cell));
    IF (SELECT count(*) > 1000 FROM benchprobe.cell WHERE experiment_id = id) THEN
        RAISE 'these are more than 1000 cells' USING ERRCODE = 'invalid_parameter_value',
              HINT = 'Import fewer workloads, scales and client counts under one name.';
    END IF;
END $$;
COMMENT ON FUNCTION _place_runs IS 'Internal: stores the imported runs that are not there yet, and gives all their cells.';

-- A variant has one soak in a cell, so its second of a name goes to "name #2".
CREATE FUNCTION _import_soak(id text, soak jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label text;
    place integer;
BEGIN
    IF EXISTS (SELECT FROM benchprobe.soak s WHERE (experiment_id, import_key) = (id, $2->>'import_key')) THEN
        RETURN;
    END IF;
    FOR n IN 1..100000 LOOP
        label := concat($2->>'workload', ' #' || nullif(n, 1));
        SELECT cell INTO place FROM benchprobe.cell WHERE (experiment_id, workload, measure) = (id, label, 'leak');
        EXIT WHEN NOT EXISTS (SELECT FROM benchprobe.soak s WHERE (experiment_id, cell, variant) = (id, place, $2->>'variant'));
    END LOOP;
    IF place IS NULL THEN
        INSERT INTO benchprobe.cell (experiment_id, cell, workload, measure)
        SELECT id, coalesce(max(cell), 0) + 1, label, 'leak' FROM benchprobe.cell WHERE experiment_id = id
        RETURNING cell INTO place;
    END IF;
    -- Nothing says that it compiled no query.
    INSERT INTO benchprobe.soak SELECT * FROM jsonb_populate_record(NULL::benchprobe.soak,
        $2 || jsonb_build_object('experiment_id', id, 'cell', place, 'used_jit', true));
END $$;
COMMENT ON FUNCTION _import_soak IS 'Internal: stores an imported soak, unless it is there.';

CREATE FUNCTION _ingest_import(id text, record jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A variant named like "old" takes the place of a baseline named like "new".
    WITH known AS (SELECT name, position FROM benchprobe.variant WHERE experiment_id = id),
    fresh AS (SELECT * FROM jsonb_array_elements_text(record->'variants') WITH ORDINALITY AS v (name, n)
              WHERE name NOT IN (SELECT name FROM known)),
    earliest AS (SELECT names[benchprobe._earliest_name(benchprobe._utf8_json(names))] AS name
                 FROM (SELECT ARRAY(SELECT name FROM known UNION ALL SELECT name FROM fresh) AS names) n
                 WHERE (SELECT name FROM known ORDER BY position LIMIT 1) ~* '(^|[^a-z])(new|after|post|patched)([^a-z]|$)')
    INSERT INTO benchprobe.variant (experiment_id, name, position, is_control)
    SELECT id, name, CASE WHEN name IN (TABLE earliest) THEN 0
                          ELSE (SELECT count(*) FROM known) + row_number() OVER (ORDER BY n) END, false
    FROM fresh;
    SELECT benchprobe._import_runs(id, record->'runs') WHERE record ? 'runs' AND NOT record @? '$.runs[0].claim';
    SELECT benchprobe._place_runs(id, record->'runs') WHERE record @? '$.runs[0].claim';
    UPDATE benchprobe.variant v SET environment = jsonb_build_object('version', version)
    FROM (SELECT variant, string_agg(DISTINCT metrics->>'version', ', ') AS version
          FROM benchprobe.run WHERE experiment_id = id GROUP BY variant) told
    WHERE (experiment_id, name) = (id, variant) AND version IS NOT NULL;
    SELECT count(benchprobe._import_soak(id, soak)) FROM jsonb_array_elements(record->'soaks') AS soak;
$$;
COMMENT ON FUNCTION _ingest_import IS 'Internal: stores a record of imported runs and soaks.';

CREATE FUNCTION _parsed(output text, variant text, workload text, drop_warmup boolean) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT convert_from(benchprobe._parse_output(convert_to(output, 'UTF8'), convert_to(variant, 'UTF8'),
                                                 convert_to(workload, 'UTF8'), drop_warmup), 'UTF8')::jsonb
$$;
COMMENT ON FUNCTION _parsed IS 'Internal: _parse_output(), in this database''s encoding.';

CREATE FUNCTION import(output text, name text DEFAULT 'imported', variant text DEFAULT NULL,
                       workload text DEFAULT NULL, drop_warmup boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    e       benchprobe.experiment;
    ours    jsonb := benchprobe._ask('"defaults"');
    parsed  jsonb;
    records jsonb := '[]';
    fresh   bigint;
BEGIN
    IF output IS NULL OR drop_warmup IS NULL OR NOT coalesce(length(btrim(name)) BETWEEN 1 AND 200, false)
       OR length(btrim(variant)) NOT BETWEEN 1 AND 200 OR length(btrim(workload)) NOT BETWEEN 1 AND 200 THEN
        RAISE 'an argument of import() is null or empty' USING ERRCODE = 'invalid_parameter_value',
              HINT = 'Give the output as text. A name has 1 to 200 characters.';
    END IF;
    IF left(output, 300000) ~ '^[^[:alnum:]{]*\{.*"experiment": ?"' THEN
        RETURN benchprobe.ingest(jsonb_agg(substring(line FROM '\{.*')::jsonb ORDER BY n))
        FROM regexp_split_to_table(output, '[\r\n]+') WITH ORDINALITY AS l (line, n) WHERE line ~ '\}\s*$';
    END IF;
    parsed := benchprobe._parsed(output, variant, workload, drop_warmup);

    PERFORM pg_advisory_xact_lock(hashtext('benchprobe.import'), hashtext(name));
    SELECT * INTO e FROM benchprobe.experiment x WHERE x.name = $2 ORDER BY started_at DESC, id DESC LIMIT 1;
    IF e.unit <> 'run' THEN
        RAISE '"%" is an experiment that benchprobe ran', name USING ERRCODE = 'invalid_parameter_value',
              HINT = 'Imported runs cannot be mixed with its own. Give another name.';
    ELSIF e.id IS NULL THEN
        e.id := to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYYMMDD-HH24MISS-') || left(gen_random_uuid()::text, 8);
        records := jsonb_build_array(ours || jsonb_build_object('kind', 'experiment', 'name', name, 'started_at', clock_timestamp(), 'unit', 'run'));
    END IF;
    IF drop_warmup AND EXISTS (
        SELECT jsonb_path_query(benchprobe._parsed(output, variant, workload, false), '$.runs[*].import_key') #>> '{}'
        INTERSECT SELECT import_key FROM benchprobe.run WHERE experiment_id = e.id
        EXCEPT SELECT jsonb_path_query(parsed, '$.runs[*].import_key') #>> '{}') THEN
        RAISE '"%" has those warm-up runs already', name USING ERRCODE = 'invalid_parameter_value', HINT = 'Give another name.';
    END IF;
    parsed := parsed || jsonb_build_object('runs', ARRAY(
        SELECT item FROM jsonb_array_elements(parsed->'runs') AS item
        WHERE NOT EXISTS (SELECT FROM benchprobe.run WHERE (experiment_id, import_key) = (e.id, item->>'former_key') AND NOT metrics ? 'claim')));
    SELECT count(*) INTO fresh FROM (
        SELECT jsonb_path_query(parsed, '$.*[*].import_key') #>> '{}'
        EXCEPT SELECT import_key FROM benchprobe.run WHERE experiment_id = e.id
        EXCEPT SELECT import_key FROM benchprobe.soak WHERE experiment_id = e.id) unknown;
    IF fresh > 0 THEN
        records := records
            || (parsed - 'notes' || jsonb_build_object('kind', 'import', 'variants', ARRAY(
                    SELECT v FROM jsonb_path_query(parsed, '$.*[*].variant') WITH ORDINALITY AS u (v, n) GROUP BY v ORDER BY min(n))))
            || to_jsonb(ARRAY(SELECT note || '{"kind": "warning"}' FROM jsonb_array_elements(parsed->'notes') AS note))
            || '{"kind": "status", "status": "done"}';
        PERFORM benchprobe.ingest(jsonb_agg(r || jsonb_build_object('format', ours->'format', 'experiment', e.id, 'seq', coalesce(e.last_record, 0) + n) ORDER BY n))
        FROM jsonb_array_elements(records) WITH ORDINALITY AS u (r, n);
    END IF;
    RETURN fresh;
END $$;
COMMENT ON FUNCTION import IS 'Adds saved output of pgbench, sysbench or pidstat to an experiment; returns how many runs were new.';
