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

-- For what is judged by today's rules.
CREATE FUNCTION pg_temp.by_method_2(id text) RETURNS void LANGUAGE sql AS $$
    UPDATE benchprobe.experiment e SET method = 2 WHERE e.id = $1
$$;

CREATE FUNCTION pg_temp.answer(id text, variant text, cell integer, digest text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.add(id, 'answers', jsonb_build_object('variant', variant, 'answers',
        jsonb_build_array(jsonb_build_object('cell', cell, 'digest', digest))))
$$;

-- A replay of 41 statements on "old" and "new". Each of the first seven has a finding of its own.
CREATE FUNCTION pg_temp.replay(id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    CREATE TEMP TABLE logged AS
    SELECT * FROM (VALUES
        (1, 'SELECT "o"."id", "o"."total", "i"."sku" FROM "orders" "o" JOIN "items" "i" ON "i"."order_id" = "o"."id" WHERE "o"."customer" = $1', 1200, 0.29, 0.01),
        (2, 'SELECT round(avg(total)) FROM orders WHERE placed > $1', 300, 1, 0.002),
        (3, 'UPDATE stock SET qty = qty - $1 WHERE sku = $2 AND qty >= $1', 2100, 1.09, 0.01),
        (4, 'SELECT pg_current_xlog_location()', 20, NULL, 0),
        (5, 'SELECT now()', 100, 0.99, 0.03),
        (6, 'SELECT count(*) FROM "<b>" WHERE a | b = $1', 10, 0.05, 0.01),
        (7, 'SELECT * FROM visits LIMIT $1', 70, 1, 0.002)) AS t (cell, statement, executions, speed, spread)
    UNION ALL SELECT n, format('SELECT * FROM t%s WHERE id = $1', n), 180, 1, 0.002 FROM generate_series(8, 41) n;

    PERFORM pg_temp.plan(id, cells => 0), pg_temp.by_method_2(id);
    PERFORM pg_temp.add(id, 'replay', jsonb_build_object('executions', 10000, 'clients', 1,
        'left_out', '[{"reason": "copy", "message": "copy data", "executions": 80}]'::jsonb,
        'errors', '[{"cell": 4, "variant": "new", "sqlstate": "42883", "message": "a function does not exist"}]'::jsonb,
        'cells', jsonb_agg(jsonb_build_object('cell', cell, 'statement', statement, 'workload', statement, 'clients', 1,
                                              'family', 'replay', 'measure', 'throughput')),
        'statements', jsonb_agg(jsonb_build_object('cell', cell, 'executions', executions, 'sampled', 10, 'first_ms', 1,
                                                   'unchecked', CASE cell WHEN 5 THEN 'volatile' WHEN 7 THEN 'unordered' END))))
    FROM logged;
    PERFORM pg_temp.answer(id, v, cell, CASE WHEN cell = 2 THEN v ELSE 'alike' END)
    FROM logged, unnest('{old,new}'::text[]) v WHERE cell NOT IN (4, 5, 7);
    PERFORM pg_temp.add(id, 'plans', jsonb_build_object('cell', cell, 'variant', v, 'plans', jsonb_build_array(jsonb_build_object(
        'statement', statement, 'shape', CASE WHEN cell > 1 THEN 'Result'
            WHEN v = 'old' THEN E'Nested Loop\n  Index Scan orders_customer_idx\n  Index Scan items_order_idx'
            ELSE E'Nested Loop\n  Index Scan orders_customer_idx\n  Seq Scan items' END))))
    FROM logged, unnest('{old,new}'::text[]) v WHERE cell < 4;
    PERFORM pg_temp.add(id, 'replay_round', jsonb_build_object('round', round, 'seconds', 2, 'errors', '[]'::jsonb,
        'runs', jsonb_agg(jsonb_build_object('cell', cell, 'variant', v, 'transactions', 10,
            'seconds', CASE v WHEN 'old' THEN 0.01 ELSE 0.01 / speed / exp(spread * (-1) ^ round) END,
            'metrics', jsonb_build_object('is_cut_short', cell = 6 AND v = 'new')))))
    FROM logged, unnest('{old,new}'::text[]) v, generate_series(1, 10) round WHERE speed IS NOT NULL GROUP BY round ORDER BY round;
    PERFORM pg_temp.done(id);
    DROP TABLE logged;
END $$;
