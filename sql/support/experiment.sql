-- Builds experiments from fixed numbers, through ingest().

CREATE FUNCTION pg_temp.add(id text, kind text, record jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT benchprobe.ingest(record || jsonb_build_object('format', 1, 'experiment', id, 'kind', kind,
        'seq', coalesce((SELECT last_record FROM benchprobe.experiment e WHERE e.id = $1), 0) + 1))
$$;

-- A variant named "control" is one. Cell n has workload "wn" and n clients.
CREATE FUNCTION pg_temp.plan(id text, variants text[] DEFAULT '{old,new}', cells integer DEFAULT 1,
                             axes jsonb DEFAULT '{}') RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.add(id, 'experiment', jsonb_build_object(
        'name', id, 'started_at', clock_timestamp(), 'margin', 0.02, 'confidence', 0.95, 'method', 1,
        'command', 'benchprobe run x.toml',
        'variants', ARRAY(SELECT jsonb_build_object('name', v, 'position', n, 'is_control', v = 'control')
                          FROM unnest(variants) WITH ORDINALITY AS u (v, n)),
        'cells', ARRAY(SELECT jsonb_build_object('cell', n, 'workload', 'w' || n, 'clients', n, 'threads', 1,
                                                 'protocol', 'simple', 'measure', 'throughput',
                                                 'schedule', 'sliced', 'slice_ms', 20, 'cores', 8) || axes
                       FROM generate_series(1, cells) n)))
$$;

-- One run a round, with tps alternating by `spread` around its mean.
CREATE FUNCTION pg_temp.runs(id text, variant text, tps float8, spread float8 DEFAULT 0,
                             rounds integer DEFAULT 6, cell integer DEFAULT 1, extra jsonb DEFAULT '{}')
RETURNS void LANGUAGE sql AS $$
    SELECT count(pg_temp.add(id, 'round', jsonb_build_object('cell', cell, 'round', n, 'seconds', 3,
        'runs', jsonb_build_array(jsonb_build_object(
            'variant', variant, 'status', 'ok', 'tps', tps * exp(spread * (-1) ^ n), 'errors', 0,
            'latency_left_out', 0.004, 'bucket_us', '[100, 900]'::jsonb, 'bucket_count', '[98, 2]'::jsonb)
            || extra))))
    FROM generate_series(1, rounds) n
$$;

-- A soak of 100,000 iterations that grows by `rate` bytes in each.
CREATE FUNCTION pg_temp.soak(id text, variant text, rate float8, extra jsonb DEFAULT '{}')
RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.add(id, 'soak', jsonb_build_object(
        'cell', 1, 'variant', variant, 'status', 'ok', 'iterations', 100000, 'seconds', 10, 'margin_bytes', 16,
        'positions', array_agg(x), 'private_bytes', array_agg(5e6 + rate * x)) || extra)
    FROM generate_series(1000, 100000, 1000) x
$$;

CREATE FUNCTION pg_temp.done(id text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.add(id, 'status', '{"status": "done"}')
$$;

-- A finished experiment whose baseline does 1,000 tps.
CREATE FUNCTION pg_temp.pair(id text, tps float8, spread float8, rounds integer DEFAULT 6,
                             old jsonb DEFAULT '{}', new jsonb DEFAULT '{}') RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.plan(id);
    SELECT pg_temp.runs(id, 'old', 1000, 0, rounds, 1, old);
    SELECT pg_temp.runs(id, 'new', tps, spread, rounds, 1, new);
    SELECT pg_temp.done(id);
$$;

CREATE FUNCTION pg_temp.headline(id text) RETURNS text LANGUAGE sql AS $$
    SELECT benchprobe.report_json(id)->>'headline'
$$;
