-- ingest(): the one way into the store. docs/formats.md describes the records.

CREATE FUNCTION _ingest_round(id text, record jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH item AS (
        SELECT run, jsonb_build_object('experiment_id', id, 'cell', record->'cell',
                                       'round', record->'round', 'variant', run->'variant') AS key
        FROM jsonb_array_elements(record->'runs') AS run),
    runs AS (
        INSERT INTO benchprobe.run
        SELECT r.* FROM item, jsonb_populate_record(NULL::benchprobe.run,
            jsonb_build_object('metrics', '{}'::jsonb, 'round_seconds', record->'seconds', 'visit', record->'visit')
            || run || key) r
        ON CONFLICT DO NOTHING),
    backends AS (
        INSERT INTO benchprobe.run_backend
        SELECT r.*
        FROM item, jsonb_array_elements(run->'backends') WITH ORDINALITY AS b (backend, n),
             jsonb_populate_record(NULL::benchprobe.run_backend,
                                   backend || key || jsonb_build_object('position', n)) r
        ON CONFLICT DO NOTHING)
    INSERT INTO benchprobe.run_probe
    SELECT r.* FROM item, jsonb_array_elements(run->'probes') AS probe,
                    jsonb_populate_record(NULL::benchprobe.run_probe, probe || key) r
    ON CONFLICT DO NOTHING
$$;
COMMENT ON FUNCTION _ingest_round IS 'Internal: stores the runs of one round.';

CREATE FUNCTION _ingest_plan(id text, record jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO benchprobe.variant (experiment_id, name, position, is_control, cost_per_hour)
    SELECT id, v->>'name', (v->>'position')::integer, coalesce((v->>'is_control')::boolean, false),
           (v->>'cost_per_hour')::float8
    FROM jsonb_array_elements(record->'variants') AS v
    ON CONFLICT DO NOTHING;
    INSERT INTO benchprobe.cell
    SELECT r.* FROM jsonb_array_elements(record->'cells') AS c,
         jsonb_populate_record(NULL::benchprobe.cell, c || jsonb_build_object('experiment_id', id)) r
    ON CONFLICT DO NOTHING;
$$;
COMMENT ON FUNCTION _ingest_plan IS 'Internal: stores the variants and cells that a record declares.';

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

CREATE FUNCTION _ingest_record(record jsonb) RETURNS boolean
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
COMMENT ON FUNCTION _ingest_record IS 'Internal: stores one record, unless it is there already.';

CREATE FUNCTION ingest(records jsonb) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT count(*) FILTER (WHERE benchprobe._ingest_record(record))
    FROM jsonb_array_elements(CASE WHEN jsonb_typeof(records) = 'array' THEN records
                                   ELSE jsonb_build_array(records) END) AS record
$$;
COMMENT ON FUNCTION ingest IS
    'Stores a line of an experiment file, or an array of them; returns how many were new.';
