-- The store: experiments as they were gathered. Only ingest() writes here, and nothing here is a
-- verdict; those are views. There are no foreign keys, because a parallel pg_restore would load an
-- extension's tables in any order with them in force.

CREATE TABLE experiment (
    id          text PRIMARY KEY,
    name        text NOT NULL,
    started_at  timestamptz NOT NULL,
    status      text NOT NULL CHECK (status IN ('incomplete', 'done', 'failed', 'interrupted')),
    message     text,
    margin      float8 NOT NULL CHECK (margin > 0 AND margin < 1),
    confidence  float8 NOT NULL CHECK (confidence > 0 AND confidence < 1),
    method      integer NOT NULL,  -- the version of the rules that judge it
    -- What one sample is: a round with every variant, one variant's boot, or an imported run.
    unit        text NOT NULL CHECK (unit IN ('round', 'boot', 'run')),
    command     text,
    plan        jsonb NOT NULL,
    last_record integer NOT NULL   -- the highest `seq` ingested
);
CREATE INDEX ON experiment (name, started_at);
COMMENT ON TABLE experiment IS 'One execution of a plan. Several may share a name.';

CREATE TABLE variant (
    experiment_id text,
    name          text,
    position      integer NOT NULL,  -- the lowest is the baseline
    is_control    boolean NOT NULL,
    environment   jsonb NOT NULL DEFAULT '{}',  -- name to value; null where it could not be seen
    cost_per_hour float8 CHECK (cost_per_hour > 0),
    skipped       text,  -- why it is not what it was meant to be
    PRIMARY KEY (experiment_id, name)
);
COMMENT ON TABLE variant IS 'One of the servers or configurations that an experiment compares.';

CREATE TABLE cell (
    experiment_id   text,
    cell            integer,
    workload        text NOT NULL,
    clients         integer,
    threads         integer,
    protocol        text,
    scale           integer,
    size            text,     -- buffers, ram or disk, if the scale was worked out from that
    rate            float8,   -- a fixed load, in transactions a second
    family          text,     -- tpch, sysbench, replay, or log for an imported one
    measure         text NOT NULL,
    schedule        text,
    schedule_reason text,
    slice_ms        float8,
    cores           integer,  -- how many each variant was given, shared with its clients
    method          jsonb,    -- what the harness needs to go on in the same way
    skipped         text,     -- why the cell could not have shown anything
    PRIMARY KEY (experiment_id, cell)
);
COMMENT ON TABLE cell IS 'One workload at one client count, thread count, protocol, scale and rate.';

CREATE TABLE visit (
    experiment_id text,
    visit         integer,
    variant       text NOT NULL,
    boot          text NOT NULL,  -- visits that share this are one sample
    kernel_boot   text,           -- the kernel's own id, where that can be seen
    environment   jsonb NOT NULL,
    is_whole      boolean NOT NULL DEFAULT false,
    PRIMARY KEY (experiment_id, visit)
);
COMMENT ON TABLE visit IS 'One time that a variant was measured alone, where variants need boots of their own.';

CREATE TABLE answer (
    experiment_id text,
    cell          integer,
    variant       text,
    digest        text NOT NULL,
    PRIMARY KEY (experiment_id, cell, variant, digest)
);
COMMENT ON TABLE answer IS 'The result that a variant gave to a TPC-H-derived query.';

CREATE TABLE run (
    experiment_id    text,
    cell             integer,
    round            integer,
    variant          text,
    visit            integer,
    status           text NOT NULL CHECK (status IN ('ok', 'failed')),
    message          text,
    -- A sampled log has none.
    tps              float8 CHECK (status <> 'ok' OR coalesce(tps > 0 AND tps < 'Infinity', source IS NOT NULL)),
    transactions     float8,  -- one that straddles an edge of the measured time counts in part
    seconds          float8,  -- measured, and only while the variant was awake
    round_seconds    float8,  -- wall time of the whole round
    errors           bigint,
    latency_ms       float8,
    p50_ms           float8,
    p95_ms           float8,
    p99_ms           float8,
    latency_left_out float8,  -- the share of transactions that spanned a pause
    bucket_us        bigint[],
    bucket_count     bigint[],
    progress_seconds float8,  -- the length of each interval of progress_tps
    progress_tps     float8[],
    server_cpu_us    float8,  -- for one transaction
    metrics          jsonb NOT NULL,
    source           text,    -- the file and line that it was imported from
    import_key       text,    -- the same for the same run, in whatever file it stands
    PRIMARY KEY (experiment_id, cell, variant, round)
);
CREATE UNIQUE INDEX ON run (experiment_id, import_key) WHERE import_key IS NOT NULL;
CREATE INDEX ON run (experiment_id) WHERE status <> 'ok';
COMMENT ON TABLE run IS 'One variant''s part of one round, as its clients saw it.';

CREATE TABLE run_backend (
    experiment_id text,
    cell          integer,
    round         integer,
    variant       text,
    position      integer,
    pid           integer NOT NULL,
    probe         text NOT NULL,
    detail        text NOT NULL,
    iterations    bigint NOT NULL,
    mean_us       float8,
    p50_us        float8,
    p95_us        float8,
    p99_us        float8,
    max_us        float8,
    private_bytes bigint,  -- these three are peaks
    rss_bytes     bigint,
    context_bytes bigint,
    PRIMARY KEY (experiment_id, cell, round, variant, position)
);
COMMENT ON TABLE run_backend IS 'What one backend of the target recorded for a probe during a run.';

CREATE TABLE run_probe (
    experiment_id text,
    cell          integer,
    round         integer,
    variant       text,
    probe         text,
    detail        text,
    bucket_ns     bigint[] NOT NULL,
    bucket_count  bigint[] NOT NULL,
    PRIMARY KEY (experiment_id, cell, round, variant, probe, detail)
);
COMMENT ON TABLE run_probe IS 'A probe''s histogram during a run, merged over the backends.';

CREATE TABLE soak (
    experiment_id     text,
    cell              integer,
    variant           text,
    status            text NOT NULL CHECK (status IN ('ok', 'failed', 'skipped')),
    message           text,
    ended_by          text,      -- completion, budget or memory_cap
    iterations        bigint,
    seconds           float8,
    margin_bytes      float8,    -- for one iteration; null if positions are seconds
    used_jit          boolean,   -- it may have compiled queries
    positions         float8[],
    private_bytes     float8[],
    censuses          jsonb,     -- the memory contexts at some positions
    after_statement   float8,    -- private bytes once the statement had ended,
    after_transaction float8,    -- and the transaction
    source            text,      -- as a run's
    import_key        text,
    stack             jsonb,     -- who allocated what was lost outside memory contexts
    PRIMARY KEY (experiment_id, cell, variant)
);
COMMENT ON TABLE soak IS 'One backend''s memory over one long run.';

CREATE TABLE explanation (
    experiment_id text,
    cell          integer,
    variant       text,
    metrics       jsonb NOT NULL,  -- as a run's
    PRIMARY KEY (experiment_id, cell, variant)
);
COMMENT ON TABLE explanation IS 'A run with costly instruments, which counts towards no verdict.';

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

CREATE TABLE plan_shape (
    experiment_id text,
    cell          integer,
    variant       text,
    statement     text,
    shape         text NOT NULL,
    PRIMARY KEY (experiment_id, cell, variant, statement)
);
COMMENT ON TABLE plan_shape IS 'The plan that a variant used for a statement, without its costs.';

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

CREATE TABLE notice (
    experiment_id text,
    seq           integer,
    code          text NOT NULL,
    message       text NOT NULL,
    cell          integer,  -- these two are null if it is about all
    variant       text,
    PRIMARY KEY (experiment_id, seq)
);
COMMENT ON TABLE notice IS 'A doubt that the harness noted while it ran; see the view warnings.';

-- A failed run fails its experiment, whether or not the harness lived to say so. An import has not
-- failed because someone's run once did.
CREATE FUNCTION _status(e experiment) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN e.unit = 'run' THEN e.status
                WHEN EXISTS (SELECT FROM benchprobe.run WHERE experiment_id = e.id AND status <> 'ok')
                  OR EXISTS (SELECT FROM benchprobe.soak WHERE experiment_id = e.id AND status = 'failed')
                THEN 'failed' ELSE e.status END
$$;
COMMENT ON FUNCTION _status IS 'Internal: an experiment''s status, as the reports give it.';

CREATE VIEW experiments AS
SELECT id, name, started_at, _status(e) AS status,
       row_number() OVER (PARTITION BY name ORDER BY started_at DESC, id DESC) = 1 AS latest,
       ARRAY(SELECT v.name FROM variant v WHERE v.experiment_id = e.id ORDER BY position) AS variants,
       (SELECT count(*) FROM run WHERE experiment_id = e.id)
           + (SELECT count(*) FROM soak WHERE experiment_id = e.id) AS runs
FROM experiment e;
COMMENT ON VIEW experiments IS 'The stored experiments; latest marks the one that its name means.';

CREATE FUNCTION _experiment(wanted text) RETURNS experiment
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    e benchprobe.experiment;
BEGIN
    SELECT * INTO e FROM benchprobe.experiment WHERE wanted IN (id, name)
    ORDER BY id = wanted DESC, started_at DESC, id DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE 'there is no experiment %', coalesce('"' || wanted || '"', 'without a name')
        USING ERRCODE = 'undefined_object',
              HINT = 'See "benchprobe list", or the view benchprobe.experiments.';
    END IF;
    RETURN e;
END $$;
COMMENT ON FUNCTION _experiment IS 'Internal: the experiment with this id, or the latest of this name.';

CREATE FUNCTION _baseline(id text, wanted text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := ARRAY(SELECT name FROM benchprobe.variant WHERE experiment_id = id ORDER BY position);
BEGIN
    IF wanted <> ALL (names) THEN
        RAISE 'the experiment has no variant "%"', wanted
        USING ERRCODE = 'undefined_object',
              HINT = format('Its variants are: %s.', array_to_string(names, ', '));
    END IF;
    RETURN coalesce(wanted, names[1]);
END $$;
COMMENT ON FUNCTION _baseline IS 'Internal: the variant to compare with; by default the first.';

CREATE FUNCTION drop_experiment(name text) RETURNS void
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
COMMENT ON FUNCTION drop_experiment IS 'Removes one experiment: by id, or the latest of a name.';
