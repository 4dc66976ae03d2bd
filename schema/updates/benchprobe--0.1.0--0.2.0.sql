-- From 0.1.0 to 0.2.0. Public objects are replaced in place, so grants and users' own views stay.
\echo Use "ALTER EXTENSION benchprobe UPDATE" to load this file. \quit

ALTER TABLE notice ADD cell integer, ADD variant text;
ALTER TABLE soak ADD stack jsonb;

CREATE TABLE work (
    experiment_id text,
    cell          integer,
    variant       text,
    transactions  float8 NOT NULL,  -- in each batch
    counters      jsonb NOT NULL,  -- the server's, batch by batch
    statements    jsonb NOT NULL,  -- the calls and rows of each, batch by batch
    PRIMARY KEY (experiment_id, cell, variant)
);
COMMENT ON TABLE work IS 'What a script did on fresh data, before it was timed.';

CREATE TABLE replay (
    experiment_id text PRIMARY KEY,
    executions    bigint NOT NULL,  -- all that the log records
    left_out      jsonb NOT NULL,   -- how many of them, by reason
    statements    jsonb NOT NULL,   -- each cell's executions, and why its rows were not compared
    errors        jsonb NOT NULL    -- of statements that fail only on a variant
);
COMMENT ON TABLE replay IS 'How much of a log was replayed. Each of its statements is a cell.';

CREATE TABLE profile (
    experiment_id text,
    cell          integer,
    variant       text,
    functions     jsonb NOT NULL,  -- each with its own microseconds a transaction, round by round
    frames        jsonb NOT NULL,  -- the tree of calls: depth, function and microseconds
    PRIMARY KEY (experiment_id, cell, variant)
);
COMMENT ON TABLE profile IS 'Where a variant''s server spent its CPU time; see the view functions.';

CREATE TABLE bisection_step (
    experiment_id text,
    seq           integer,
    step          jsonb NOT NULL,
    PRIMARY KEY (experiment_id, seq)
);
COMMENT ON TABLE bisection_step IS 'One comparison that a bisection made; see the view bisections.';

-- These get the grants of the table run. See the end of this file for why the initial privileges are put back.
DO $$
DECLARE
    added regclass;
    given record;
BEGIN
    FOREACH added IN ARRAY '{work,replay,profile,bisection_step}'::regclass[] LOOP
        PERFORM pg_extension_config_dump(added, '');
        FOR given IN
            SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
            FROM pg_class, aclexplode(relacl) WHERE oid = 'run'::regclass AND grantee <> relowner
        LOOP
            EXECUTE format('GRANT %s ON %s TO %s', given.privilege_type, added, given.role);
        END LOOP;
        DELETE FROM pg_init_privs WHERE (classoid, objoid) = ('pg_class'::regclass, added);
    END LOOP;
END $$;

ALTER TYPE leak ADD ATTRIBUTE library text, ADD ATTRIBUTE stack text[];
ALTER TYPE comparison ADD ATTRIBUTE cleared boolean, ADD ATTRIBUTE at_worst float8, ADD ATTRIBUTE result text;
CREATE OR REPLACE VIEW comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, c.*
FROM experiments e, compare(e.id) c;

CREATE FUNCTION _answer(question bytea) RETURNS bytea
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', '_answer_wrapper';
CREATE FUNCTION _judging_step(state internal, about bytea, run bytea) RETURNS internal
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', '_judging_step_wrapper';
CREATE FUNCTION _judging_end(state internal) RETURNS bytea
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', '_judging_end_wrapper';
COMMENT ON FUNCTION _answer IS 'Internal: the answer to a question that is about no one experiment.';
COMMENT ON FUNCTION _judging_step IS 'Internal: adds a row to _judging().';
COMMENT ON FUNCTION _judging_end IS 'Internal: the result of _judging().';
CREATE AGGREGATE _judging(about bytea, run bytea) (
    sfunc = _judging_step, stype = internal, finalfunc = _judging_end, finalfunc_modify = read_write);
COMMENT ON AGGREGATE _judging(bytea, bytea) IS 'Internal: the answer to a question about an experiment.';

CREATE FUNCTION compare_statements(a text, b text, margin float8 DEFAULT NULL, confidence float8 DEFAULT NULL,
                                   budget interval DEFAULT '30 s', allow_writes boolean DEFAULT false)
RETURNS TABLE (verdict text, ratio float8, low float8, high float8, cleared boolean, result text,
               a_ms float8, b_ms float8, rounds bigint, seconds_needed float8, reason text)
ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'compare_statements_wrapper';
CREATE FUNCTION compare_settings(sql text, name text, a text, b text, margin float8 DEFAULT NULL, confidence float8 DEFAULT NULL,
                                 budget interval DEFAULT '30 s', allow_writes boolean DEFAULT false)
RETURNS TABLE (verdict text, ratio float8, low float8, high float8, cleared boolean, result text,
               a_ms float8, b_ms float8, rounds bigint, seconds_needed float8, reason text)
ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'compare_settings_wrapper';
CREATE FUNCTION _others_statements() RETURNS TABLE (began_at timestamptz, hash text)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', '_others_statements_wrapper';
COMMENT ON FUNCTION compare_statements IS 'Says whether statement b is slower than a, and returns the same rows.';
COMMENT ON FUNCTION compare_settings IS 'Says whether a statement is slower under value b of a setting than under a.';
COMMENT ON FUNCTION _others_statements IS 'Internal: the records whose statement is another role''s.';

CREATE OR REPLACE FUNCTION flush() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    written bigint;
BEGIN
    PERFORM benchprobe._lock_tables('flush');
    PERFORM benchprobe._save_on_commit();
    -- Counters are cumulative, so a flush that is repeated or rolled back loses and doubles nothing.
    INSERT INTO benchprobe.backend_timing AS t
    SELECT pid, began_at, backend_start, probe, coalesce(hash, detail), iterations, mean_us, p50_us, p95_us, p99_us, max_us,
           bucket_ns, bucket_count
    FROM benchprobe._live_backend_timing LEFT JOIN benchprobe._others_statements() USING (began_at)
    ON CONFLICT (pid, began_at) DO UPDATE
    SET (iterations, mean_us, p50_us, p95_us, p99_us, max_us, bucket_ns, bucket_count)
      = (excluded.iterations, excluded.mean_us, excluded.p50_us, excluded.p95_us, excluded.p99_us,
         excluded.max_us, excluded.bucket_ns, excluded.bucket_count)
    WHERE excluded.iterations > t.iterations;
    GET DIAGNOSTICS written = ROW_COUNT;
    INSERT INTO benchprobe.memory_sample SELECT * FROM benchprobe._live_memory()
    ON CONFLICT DO NOTHING;
    RETURN written;
END $$;

CREATE FUNCTION _encoding() RETURNS name
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name
$$;
COMMENT ON FUNCTION _encoding IS 'Internal: the encoding to give Rust, in which no stored text is refused.';

CREATE FUNCTION _ask(question json) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT convert_from(benchprobe._answer(convert_to(question::text, benchprobe._encoding())), 'UTF8')
$$;
COMMENT ON FUNCTION _ask IS 'Internal: _answer(), in this database''s encoding.';

CREATE OR REPLACE FUNCTION drop_experiment(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    doomed text := (benchprobe._experiment(name)).id;
    part   text;
BEGIN
    DELETE FROM benchprobe.experiment WHERE id = doomed;
    FOREACH part IN ARRAY '{variant,cell,visit,answer,run,run_backend,run_probe,soak,explanation,work,plan_shape,replay,profile,bisection_step,notice}'::text[] LOOP
        EXECUTE format('DELETE FROM benchprobe.%I WHERE experiment_id = $1', part) USING doomed;
    END LOOP;
END $$;

CREATE FUNCTION _history(e experiment) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH earlier AS (
        SELECT id, started_at FROM benchprobe.experiment
        WHERE (name, unit) = (e.name, 'round') AND e.unit = 'round' AND started_at <= e.started_at
        ORDER BY started_at DESC LIMIT 1000)
    SELECT array_to_json(ARRAY(SELECT json_build_object('id', id,
        'variants', ARRAY(SELECT json_build_object('name', name, 'position', position, 'is_control', is_control)
                          FROM benchprobe.variant WHERE experiment_id = id ORDER BY position),
        'cells', ARRAY(SELECT c FROM benchprobe.cell c WHERE experiment_id = id),
        'runs', ARRAY(SELECT r FROM (SELECT cell, variant, round, tps, latency_ms FROM benchprobe.run
                                     WHERE experiment_id = id AND status = 'ok') r))
        FROM earlier WHERE (SELECT count(*) > 1 FROM earlier) ORDER BY started_at, id))
$$;
COMMENT ON FUNCTION _history IS 'Internal: the experiments of this one''s name, up to it.';

CREATE FUNCTION _stored(e experiment, want text) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT to_json(x) FROM (SELECT e.*,
        benchprobe._status(e) AS outcome, to_char(e.started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI') AS started_utc,
        ARRAY(SELECT v FROM benchprobe.variant v WHERE experiment_id = e.id ORDER BY position) AS variants,
        ARRAY(SELECT c FROM benchprobe.cell c WHERE experiment_id = e.id ORDER BY cell) AS cells,
        ARRAY(SELECT v FROM benchprobe.visit v WHERE experiment_id = e.id ORDER BY visit) AS visits,
        ARRAY(SELECT a FROM benchprobe.answer a WHERE experiment_id = e.id) AS answers,
        ARRAY(SELECT w FROM benchprobe.work w WHERE experiment_id = e.id) AS work,
        (SELECT r FROM benchprobe.replay r WHERE experiment_id = e.id) AS replay,
        ARRAY(SELECT n FROM benchprobe.notice n WHERE experiment_id = e.id ORDER BY seq) AS notices,
        ARRAY(SELECT s FROM benchprobe.soak s WHERE experiment_id = e.id AND (is_report OR want IN ('leaks', 'gate'))) AS soaks,
        ARRAY(SELECT x FROM benchprobe.explanation x WHERE experiment_id = e.id) AS explanations,
        ARRAY(SELECT p FROM benchprobe.plan_shape p WHERE experiment_id = e.id AND (is_report OR want = 'statement_comparisons')) AS plan_shapes,
        ARRAY(SELECT p FROM benchprobe.profile p WHERE experiment_id = e.id AND (is_report OR want = 'functions')) AS profiles,
        ARRAY(SELECT step FROM benchprobe.bisection_step WHERE experiment_id = e.id ORDER BY seq) AS bisection_steps,
        ARRAY(SELECT h FROM benchprobe._histograms(e.id) h WHERE is_report OR want = 'results') AS histograms,
        ARRAY(SELECT p FROM benchprobe._probe_results(e.id) p WHERE is_report ORDER BY probe, detail) AS probes,
        ARRAY(SELECT to_jsonb(s) - '{experiment,experiment_id,latest}'::text[] FROM benchprobe.statements s
              WHERE experiment_id = e.id AND is_report) AS statements,
        CASE WHEN is_report OR want IN ('steps', 'gate') THEN benchprobe._history(e) ELSE '[]' END AS history
        FROM (SELECT want IN ('text', 'markdown', 'html', 'json', 'junit', 'bencher') AS is_report) w) x
$$;
COMMENT ON FUNCTION _stored IS 'Internal: what is stored of an experiment, but for its runs.';

CREATE FUNCTION _about(name text, baseline text, want text, charts json DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET extra_float_digits = 1 AS $$
    WITH e AS MATERIALIZED (SELECT benchprobe._experiment($1) AS e),
    piece (about, run) AS (
        SELECT json_build_object('want', want, 'baseline', benchprobe._baseline((e).id, baseline), 'charts', charts,
                                 'experiment', benchprobe._stored(e, want)), NULL::json FROM e
        UNION ALL
        SELECT NULL, to_json(r) FROM (
            SELECT cell, round, variant, visit, status, message, tps, transactions, seconds, round_seconds, errors, latency_ms,
                   p50_ms, p95_ms, p99_ms, latency_left_out, progress_seconds, progress_tps, server_cpu_us, metrics, source
            FROM benchprobe.run WHERE experiment_id = (SELECT (e).id FROM e)
             AND want NOT IN ('titles', 'compares_kernels', 'differences', 'leaks')) r)
    SELECT convert_from(benchprobe._judging(convert_to(about::text, encoding), convert_to(run::text, encoding)), 'UTF8')
    FROM piece, benchprobe._encoding() AS encoding
$$;
COMMENT ON FUNCTION _about IS 'Internal: a report on an experiment, or one list of its JSON report.';

CREATE OR REPLACE FUNCTION _cells(id text) RETURNS TABLE (cell integer, label text, title text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_to_recordset(benchprobe._about(id, NULL, 'titles')::json) AS t (cell integer, label text, title text)
$$;

CREATE FUNCTION _probe_memory() RETURNS json
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH series AS (
        SELECT pid, began_at, json_build_object(
                   'status', 'ok', 'iterations', max(iteration), 'seconds', extract(epoch FROM max(sampled_at) - began_at),
                   'positions', array_agg(iteration ORDER BY iteration), 'private_bytes', array_agg(private_bytes ORDER BY iteration),
                   'censuses', json_agg(json_build_object('at', iteration, 'private', private_bytes, 'total', context_bytes,
                                                          'by_name', contexts) ORDER BY iteration)) AS soak
        FROM benchprobe.memory WHERE iteration IS NOT NULL AND private_bytes IS NOT NULL
        GROUP BY pid, began_at)
    SELECT array_to_json(ARRAY(SELECT r FROM (
        SELECT pid, probe, detail, iterations, soak,
               (SELECT rss_anon_bytes + swap_bytes FROM pg_stat_get_activity(t.pid) a, benchprobe._process_memory(a.pid)
                WHERE a.backend_start = t.backend_start) AS private_bytes_now
        FROM benchprobe.timing t JOIN series USING (pid, began_at)) r))
$$;
COMMENT ON FUNCTION _probe_memory IS 'Internal: each record of this database''s own probes, as a soak.';

CREATE FUNCTION _ingest_replay(id text, record jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO benchprobe.replay
    SELECT * FROM jsonb_populate_record(NULL::benchprobe.replay, record || jsonb_build_object('experiment_id', id))
    ON CONFLICT DO NOTHING;
    INSERT INTO benchprobe.cell (experiment_id, cell, workload, clients, family, measure)
    SELECT id, cell, statement, (record->>'clients')::integer, 'replay', 'throughput'
    FROM jsonb_to_recordset(record->'cells') AS c (cell integer, statement text)
    ON CONFLICT DO NOTHING;
    INSERT INTO benchprobe.answer
    SELECT id, a.* FROM jsonb_to_recordset(record->'answers') AS a (cell integer, variant text, text text)
    ON CONFLICT DO NOTHING;
    -- An index cannot hold a text of any length.
    INSERT INTO benchprobe.plan_shape
    SELECT id, cell, variant, left(workload, 200), text
    FROM jsonb_to_recordset(record->'plans') AS p (cell integer, variant text, text text)
    JOIN benchprobe.cell USING (cell) WHERE experiment_id = id
    ON CONFLICT DO NOTHING;
$$;
COMMENT ON FUNCTION _ingest_replay IS 'Internal: stores what the first pass of a replay found.';

CREATE OR REPLACE FUNCTION _ingest_record(record jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    this  text := record->>'experiment';
    seq   integer := record->>'seq';
    kind  text := record->>'kind';
    ours  jsonb := benchprobe._ask('"defaults"');
    known integer;
BEGIN
    IF num_nulls(this, seq, kind, record->>'format') > 0 THEN
        RAISE 'this is not a record of an experiment file'
        USING ERRCODE = 'invalid_parameter_value',
              HINT = 'A record is an object with the keys format, experiment, seq and kind.';
    ELSIF record->'format' <> ours->'format'
          OR kind = 'experiment' AND (record->>'method')::numeric NOT BETWEEN 1 AND (ours->'method')::integer THEN
        RAISE 'this record is from a newer benchprobe'
        USING ERRCODE = 'feature_not_supported', HINT = 'Upgrade benchprobe to read it.',
              DETAIL = concat('It has format ', record->'format', ' and method ' || (record->>'method'),
                              '; this version reads format ', ours->'format', ' and methods up to ', ours->'method', '.');
    END IF;

    IF kind = 'experiment' THEN
        INSERT INTO benchprobe.experiment
        SELECT * FROM jsonb_populate_record(NULL::benchprobe.experiment, '{"plan": {}, "unit": "round"}' || record
            || jsonb_build_object('id', this, 'status', 'incomplete', 'last_record', 0))
        ON CONFLICT DO NOTHING;
    END IF;
    -- The row lock makes two writers of one experiment take turns.
    SELECT last_record INTO known FROM benchprobe.experiment WHERE id = this FOR NO KEY UPDATE;
    IF seq <= known THEN
        RETURN false;
    ELSIF seq <> coalesce(known, -1) + 1 THEN
        RAISE 'record % of experiment % comes before record %', seq, this, coalesce(known, 0) + 1
        USING ERRCODE = 'invalid_parameter_value',
              HINT = 'Ingest all the lines of the experiment file, in order.';
    END IF;

    IF record ? 'cell' AND NOT EXISTS (SELECT FROM benchprobe.cell
                                       WHERE (experiment_id, cell) = (this, (record->>'cell')::integer))
       OR EXISTS (SELECT jsonb_path_query(record, '$.runs[*].variant')
                  EXCEPT SELECT jsonb_path_query(record, '$.variants[*]')
                  EXCEPT SELECT to_jsonb(name) FROM benchprobe.variant WHERE experiment_id = this) THEN
        RAISE 'record % names a cell or a variant that experiment % does not have', seq, this
        USING ERRCODE = 'invalid_parameter_value', HINT = 'Restore the experiment file.';
    END IF;

    CASE kind
    WHEN 'experiment' THEN
        PERFORM benchprobe._ingest_plan(this, record);
    WHEN 'variant' THEN
        UPDATE benchprobe.variant SET environment = record->'environment', skipped = record->>'skipped'
        WHERE experiment_id = this AND name = record->>'name';
    WHEN 'cell' THEN
        UPDATE benchprobe.cell c SET (schedule, schedule_reason, slice_ms, cores, method, skipped)
             = (SELECT schedule, schedule_reason, slice_ms, cores, method, skipped
                FROM jsonb_populate_record(c, record))
        WHERE experiment_id = this AND cell = (record->>'cell')::integer;
    WHEN 'visit' THEN
        INSERT INTO benchprobe.visit
        VALUES (this, (record->>'visit')::integer, record->>'variant', record->>'boot', record->>'kernel_boot', record->'environment');
        -- Once it is kernels that are compared, a new server on an old boot is no new sample.
        UPDATE benchprobe.visit SET boot = kernel_boot
        WHERE experiment_id = this AND kernel_boot IS NOT NULL AND (SELECT benchprobe._about(this, NULL, 'compares_kernels')::boolean);
    WHEN 'departure' THEN
        UPDATE benchprobe.visit SET is_whole = true WHERE (experiment_id, visit) = (this, (record->>'visit')::integer);
    WHEN 'answers' THEN
        INSERT INTO benchprobe.answer
        SELECT this, (a->>'cell')::integer, record->>'variant', a->>'digest' FROM jsonb_array_elements(record->'answers') AS a
        ON CONFLICT DO NOTHING;
    WHEN 'round' THEN
        PERFORM benchprobe._ingest_round(this, record);
    WHEN 'import' THEN
        PERFORM benchprobe._ingest_import(this, record);
    WHEN 'soak' THEN
        INSERT INTO benchprobe.soak SELECT * FROM jsonb_populate_record(NULL::benchprobe.soak,
            '{"used_jit": false}' || record || jsonb_build_object('experiment_id', this))
        ON CONFLICT DO NOTHING;
    WHEN 'explanation' THEN
        INSERT INTO benchprobe.explanation
        VALUES (this, (record->>'cell')::integer, record->>'variant', record->'metrics')
        ON CONFLICT DO NOTHING;
    WHEN 'profile' THEN
        INSERT INTO benchprobe.profile
        VALUES (this, (record->>'cell')::integer, record->>'variant', record->'functions', record->'frames')
        ON CONFLICT (experiment_id, cell, variant) DO UPDATE SET functions = excluded.functions, frames = excluded.frames;
    WHEN 'leak_stack' THEN
        UPDATE benchprobe.soak SET stack = record->'stack'
        WHERE (experiment_id, cell, variant) = (this, (record->>'cell')::integer, record->>'variant');
    WHEN 'bisection_step' THEN
        INSERT INTO benchprobe.bisection_step VALUES (this, seq, record->'step');
    WHEN 'work' THEN
        INSERT INTO benchprobe.work
        SELECT * FROM jsonb_populate_record(NULL::benchprobe.work, record || jsonb_build_object('experiment_id', this))
        ON CONFLICT DO NOTHING;
    WHEN 'plans' THEN
        INSERT INTO benchprobe.plan_shape
        SELECT this, (record->>'cell')::integer, record->>'variant', plan->>'statement', plan->>'shape'
        FROM jsonb_array_elements(record->'plans') AS plan
        ON CONFLICT DO NOTHING;
    WHEN 'replay' THEN
        PERFORM benchprobe._ingest_replay(this, record);
    WHEN 'replay_round' THEN
        INSERT INTO benchprobe.run (experiment_id, cell, round, variant, status, tps, transactions, seconds,
                                    round_seconds, errors, latency_ms, metrics)
        SELECT this, r.cell, (record->>'round')::integer, r.variant, 'ok', r.transactions / r.seconds, r.transactions,
               r.seconds, (record->>'seconds')::float8, 0, 1000 * r.seconds / r.transactions, r.metrics
        FROM jsonb_populate_recordset(NULL::benchprobe.run, record->'runs') r
        ON CONFLICT DO NOTHING;
        UPDATE benchprobe.replay SET errors = errors || (record->'errors')
        WHERE experiment_id = this AND record->'errors' <> '[]';
    WHEN 'warning' THEN
        INSERT INTO benchprobe.notice VALUES (this, seq, record->>'code', record->>'message', (record->>'cell')::integer, record->>'variant');
    WHEN 'until' THEN
        UPDATE benchprobe.experiment SET plan = plan || jsonb_build_object('until', record->'until') WHERE id = this;
    WHEN 'status' THEN
        UPDATE benchprobe.experiment SET status = record->>'status', message = record->>'message'
        WHERE id = this;
    ELSE
        RAISE 'unknown kind of record "%"', kind
        USING ERRCODE = 'feature_not_supported',
              HINT = 'If a newer benchprobe wrote it, upgrade to read it.';
    END CASE;
    -- An experiment that goes on is unfinished again.
    UPDATE benchprobe.experiment
    SET last_record = seq, status = CASE kind WHEN 'status' THEN status ELSE 'incomplete' END,
        message = CASE kind WHEN 'status' THEN message END
    WHERE id = this;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION _import_runs(id text, runs jsonb) RETURNS void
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

CREATE OR REPLACE FUNCTION _ingest_import(id text, record jsonb) RETURNS void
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

CREATE OR REPLACE FUNCTION import(output text, name text DEFAULT 'imported', variant text DEFAULT NULL,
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

CREATE OR REPLACE VIEW results AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest,
       c.workload, c.clients, c.threads, c.protocol, c.scale, c.size, c.rate, c.schedule, r.*
FROM experiments e CROSS JOIN json_to_recordset(_about(e.id, NULL, 'results')::json) AS r (
         cell integer, variant text, runs bigint, failed bigint, message text, tps float8,
         tps_min float8, tps_max float8, errors bigint, latency_ms float8, p50_ms float8,
         p95_ms float8, p99_ms float8, latency_left_out float8, server_cpu_us float8,
         tps_per_dollar float8, progress_min float8, progress_max float8, round_trip_ms float8,
         database_bytes bigint, checkpoints bigint, checkpoint_minutes float8, writing_seconds float8),
     -- OFFSET keeps the planner from judging an experiment once for each of its cells.
     LATERAL (SELECT * FROM cell WHERE (experiment_id, cell) = (e.id, r.cell) OFFSET 0) c;

CREATE OR REPLACE FUNCTION compare(name text, baseline text DEFAULT NULL) RETURNS SETOF comparison
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_populate_recordset(NULL::benchprobe.comparison, benchprobe._about($1, $2, 'comparisons')::json)
$$;

CREATE VIEW statement_comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, s.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'statement_comparisons')::json)
     AS s (cell integer, baseline text, variant text, rank bigint, statement text, executions bigint, share float8,
           ratio float8, low float8, high float8, verdict text, cleared boolean, at_worst float8, time_lost float8,
           plan_changed boolean, result text, unchecked text, error text, reason text, rounds bigint)
WHERE e.id IN (SELECT experiment_id FROM replay);
COMMENT ON VIEW statement_comparisons IS 'Each replayed statement against the baseline; rank 1 loses the most time.';

CREATE VIEW metric_comparisons AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, m.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'metric_comparisons')::json)
     AS m (cell integer, workload text, clients integer, threads integer, protocol text, scale integer, size text, rate float8,
           baseline text, variant text, is_control boolean, metric text, baseline_value float8, value float8,
           ratio float8, low float8, high float8, verdict text, cleared boolean, reason text, rounds bigint)
WHERE e.id IN (SELECT id FROM experiment WHERE plan ? 'judge');
COMMENT ON VIEW metric_comparisons IS 'Verdicts on p99, in milliseconds, and on peak memory, in bytes; a ratio above 1 is better.';

CREATE VIEW functions AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, f.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'functions')::json)
     AS f (cell integer, workload text, clients integer, threads integer, protocol text, scale integer, size text, rate float8,
           baseline text, variant text, rank bigint, function text, baseline_us float8, change_us float8, low float8, high float8)
WHERE e.id IN (SELECT id FROM experiment WHERE plan ? 'profile');
COMMENT ON VIEW functions IS 'The change in each function''s own time for a transaction; rank 1 is the largest.';

CREATE VIEW bisections AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, b.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'bisections')::json)
     AS b (before text, after text, ratio float8, low float8, high float8, status text, verdict text, subject text,
           detail text, before_bytes float8, after_bytes float8, bytes_per text)
WHERE e.id IN (SELECT experiment_id FROM bisection_step);
COMMENT ON VIEW bisections IS 'Each change that a bisection proved; its status is found, range or none.';

-- These four get the grants of the view comparisons.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
        FROM pg_class, aclexplode(relacl) WHERE oid = 'comparisons'::regclass AND grantee <> relowner
    LOOP
        EXECUTE format('GRANT %s ON statement_comparisons, metric_comparisons, functions, bisections TO %s', given.privilege_type, given.role);
    END LOOP;
    DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass
                                AND objoid = ANY ('{statement_comparisons,metric_comparisons,functions,bisections}'::regclass[]);
END $$;

CREATE OR REPLACE VIEW geometric_means AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, g.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'geometric_means')::json)
     AS g (baseline text, variant text, queries bigint, left_out bigint, ratio float8, low float8, high float8);

CREATE OR REPLACE VIEW differences AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, d.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'differences')::json) AS d (name text, "values" jsonb, known boolean);

CREATE OR REPLACE VIEW warnings AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, w.*
FROM experiments e, json_to_recordset(_about(e.id, NULL, 'warnings')::json) AS w (code text, message text);

CREATE OR REPLACE FUNCTION find_causes(name text, baseline text DEFAULT NULL)
RETURNS TABLE (cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
               baseline text, variant text, rank bigint, cause text, change_us float8, share float8, detail text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_to_recordset(benchprobe._about($1, $2, 'causes')::json)
         AS c (cell integer, workload text, clients integer, threads integer, protocol text, scale integer,
               baseline text, variant text, rank bigint, cause text, change_us float8, share float8, detail text)
$$;

CREATE OR REPLACE FUNCTION find_steps(name text) RETURNS SETOF step
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_populate_recordset(NULL::benchprobe.step, benchprobe._about($1, NULL, 'steps')::json)
$$;

CREATE OR REPLACE FUNCTION find_leaks(name text, baseline text DEFAULT NULL) RETURNS SETOF leak
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM json_populate_recordset(NULL::benchprobe.leak, benchprobe._about($1, $2, 'leaks')::json)
$$;

CREATE OR REPLACE VIEW leaks AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, NULL::integer AS pid, NULL AS detail, l.*
FROM experiments e, find_leaks(e.id) l
UNION ALL
SELECT NULL, NULL, NULL, (own->>'pid')::integer, own->>'detail', l.*
FROM json_array_elements(_ask(json_build_object('probe_leaks', _probe_memory()))::json) AS own, json_populate_record(NULL::leak, own) l;

CREATE OR REPLACE FUNCTION report() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off SET extra_float_digits = 1 AS $$
    SELECT unnest(string_to_array(benchprobe._ask(json_build_object('probe_report', json_build_object(
        'probes', ARRAY(SELECT s FROM benchprobe.summary s ORDER BY probe, detail),
        'memory', benchprobe._probe_memory(), 'losses', (SELECT l FROM benchprobe.losses l)))), E'\n'))
$$;

CREATE OR REPLACE FUNCTION report(name text, baseline text DEFAULT NULL) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(string_to_array(benchprobe._about(name, baseline, 'text'), E'\n'))
$$;

CREATE OR REPLACE FUNCTION report_markdown(name text, baseline text DEFAULT NULL) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(string_to_array(benchprobe._about(name, baseline, 'markdown'), E'\n'))
$$;

CREATE OR REPLACE FUNCTION report_json(name text, baseline text DEFAULT NULL) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._about(name, baseline, 'json')::jsonb
$$;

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

CREATE OR REPLACE FUNCTION report_html(name text, baseline text DEFAULT NULL) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._about(name, baseline, 'html', benchprobe._charts(name, baseline))
$$;

CREATE FUNCTION _listed() RETURNS SETOF experiments
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT id, name, started_at,
           CASE WHEN status <> 'done' OR id NOT IN (SELECT id FROM benchprobe.experiment WHERE unit = 'boot') THEN status
                WHEN (benchprobe._about(id, NULL, 'gate')::jsonb->'lacks_boots')::boolean THEN 'incomplete' ELSE status END,
           latest, variants, runs
    FROM benchprobe.experiments ORDER BY started_at
$$;
COMMENT ON FUNCTION _listed IS 'Internal: the rows of "benchprobe list".';

CREATE OR REPLACE FUNCTION _list_experiments(md boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT benchprobe._ask(json_build_object('list', json_build_object(
        'as_markdown', md, 'experiments', ARRAY(SELECT e FROM benchprobe._listed() e))))
$$;

CREATE OR REPLACE FUNCTION _findings(id text, baseline text DEFAULT NULL, known comparison[] DEFAULT NULL) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT json_array_elements_text(benchprobe._about(id, baseline, 'gate')::json->'findings'))
$$;

CREATE OR REPLACE FUNCTION _next_boot(e experiment) RETURNS TABLE (variant text, boots bigint, wanted integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT next, NULL::bigint, NULL::integer
    FROM json_extract_path_text(benchprobe._about(e.id, NULL, 'json')::json, 'next_variant') AS next WHERE next IS NOT NULL
$$;

DROP FUNCTION _find_steps, _judge, _judge_leak, _number, _count, _scaled, _duration, _bytes, _plain, _table, _wrap,
    _note, _heading, _section, _command, _percent, _change, _list, _results, _samples, _differences, _behind_rate,
    _idle_settings, _kernels, _obstacles, _compared, _geometric_means, _boots, _step_notes, _leak_place, _own_leaks,
    _describe_leak, _per_transaction, _changed_waits, _evidence, _plan_changes, _split, _causes, _warnings,
    _report_comparisons, _report_relative, _report_results, _report_capacity, _report_probe_results, _cause_notes,
    _leak_notes, _notes, _headline, _report_tables, _report, _html, _markdown_to_html, _html_table, _html_charts,
    _html_appendix;

-- Whoever could read reports before may call the new functions too, and so for timing and for flush().
-- PostgreSQL would take such a grant for the extension's own, and pg_dump would leave it out, so the
-- initial privileges are put back.
DO $$
DECLARE
    added   regproc;
    initial aclitem[];
    reader  text;
BEGIN
    FOREACH added IN ARRAY '{_answer,_judging_step,_judging_end,_judging,_encoding,_ask,_history,_stored,_about,_probe_memory,_ingest_replay,_place_runs,_charts,_listed}'::regproc[]
                           || '{report_junit,report_bencher,compare_statements,compare_settings,_others_statements}'::regproc[] LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', added);
        SELECT proacl INTO initial FROM pg_proc WHERE oid = added;
        FOR reader IN
            SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
            FROM pg_proc, aclexplode(proacl) WHERE oid = CASE
                WHEN added IN ('compare_statements'::regproc, 'compare_settings'::regproc) THEN 'statement'::regproc
                WHEN added = '_others_statements'::regproc THEN 'flush'::regproc ELSE '_experiment'::regproc END
        LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', added, reader);
        END LOOP;
        UPDATE pg_init_privs SET initprivs = initial WHERE (classoid, objoid) = ('pg_proc'::regclass, added);
    END LOOP;
END $$;
