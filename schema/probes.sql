-- This database's own probe results: the tables, and the views that lay live records over them.

CREATE TABLE backend_timing (
    pid           integer NOT NULL,
    began_at      timestamptz NOT NULL,
    backend_start timestamptz NOT NULL,
    probe         text NOT NULL,
    detail        text NOT NULL,
    iterations    bigint NOT NULL,
    mean_us       float8 NOT NULL,
    p50_us        float8 NOT NULL,
    p95_us        float8 NOT NULL,
    p99_us        float8 NOT NULL,
    max_us        float8 NOT NULL,
    bucket_ns     bigint[] NOT NULL,  -- the histogram: ascending durations,
    bucket_count  bigint[] NOT NULL,  -- and how many iterations took each
    PRIMARY KEY (pid, began_at)
);
COMMENT ON TABLE backend_timing IS 'Timing of one probe in one backend, as of the last flush().';

CREATE TABLE memory_sample (
    pid            integer NOT NULL,
    began_at       timestamptz,  -- with pid, the backend_timing row; null for sample()
    probe          text,
    iteration      bigint,
    sampled_at     timestamptz NOT NULL,
    rss_anon_bytes bigint,
    swap_bytes     bigint,
    rss_bytes      bigint,
    context_bytes  bigint,
    contexts       jsonb,        -- bytes by name, for the large memory contexts
    UNIQUE (pid, began_at, iteration)
);
COMMENT ON TABLE memory_sample IS 'A backend''s memory at one moment, from flush() or sample().';

CREATE VIEW _live_backend_timing AS
SELECT pid, began_at, backend_start, probe, detail, iterations,
       -- A running backend's total may be an iteration ahead of its count.
       least(total_ns::float8 / iterations, max_ns) / 1000 AS mean_us,
       least(_percentile(bucket_ns, bucket_count, 0.50), max_ns)::float8 / 1000 AS p50_us,
       least(_percentile(bucket_ns, bucket_count, 0.95), max_ns)::float8 / 1000 AS p95_us,
       least(_percentile(bucket_ns, bucket_count, 0.99), max_ns)::float8 / 1000 AS p99_us,
       max_ns::float8 / 1000 AS max_us, bucket_ns, bucket_count
FROM _live_timing();
COMMENT ON VIEW _live_backend_timing IS 'Internal: shared memory in the shape of backend_timing.';

CREATE VIEW timing AS
WITH live AS MATERIALIZED (SELECT * FROM _live_backend_timing)
SELECT * FROM live
UNION ALL
SELECT * FROM backend_timing t
WHERE NOT EXISTS (SELECT FROM live WHERE (live.pid, live.began_at) = (t.pid, t.began_at));
COMMENT ON VIEW timing IS 'backend_timing with the live records over it; needs no flush().';

CREATE VIEW memory AS
WITH live AS MATERIALIZED (SELECT * FROM _live_memory())
SELECT *, rss_anon_bytes + swap_bytes AS private_bytes
FROM (SELECT * FROM live
      UNION ALL
      SELECT * FROM memory_sample m
      WHERE NOT EXISTS (SELECT FROM live WHERE (live.pid, live.began_at, live.iteration)
                                             = (m.pid, m.began_at, m.iteration))) samples;
COMMENT ON VIEW memory IS 'memory_sample with the live samples over it; needs no flush().';

CREATE VIEW summary AS
WITH record AS MATERIALIZED (SELECT * FROM timing),
total AS (
    SELECT probe, detail, count(DISTINCT (pid, backend_start)) AS backends,
           sum(iterations)::bigint AS iterations,
           sum(mean_us * iterations) / sum(iterations)::float8 AS mean_us, max(max_us) AS max_us
    FROM record GROUP BY probe, detail),
-- Histograms are merged; percentiles cannot be averaged.
histogram AS (
    SELECT probe, detail, array_agg(ns ORDER BY ns) AS ns, array_agg(n ORDER BY ns) AS n
    FROM (SELECT probe, detail, ns, sum(n)::bigint AS n
          FROM record, unnest(bucket_ns, bucket_count) AS bucket (ns, n)
          GROUP BY probe, detail, ns) merged
    GROUP BY probe, detail),
peak AS (
    SELECT r.probe, r.detail, max(private_bytes) AS private_bytes, max(rss_bytes) AS rss_bytes,
           max(context_bytes) AS context_bytes
    FROM record r JOIN memory USING (pid, began_at) GROUP BY r.probe, r.detail)
SELECT probe, detail, backends, iterations, mean_us,
       least(_percentile(ns, n, 0.50)::float8 / 1000, max_us) AS p50_us,
       least(_percentile(ns, n, 0.95)::float8 / 1000, max_us) AS p95_us,
       least(_percentile(ns, n, 0.99)::float8 / 1000, max_us) AS p99_us,
       max_us, private_bytes, rss_bytes, context_bytes
FROM total JOIN histogram USING (probe, detail) LEFT JOIN peak USING (probe, detail);
COMMENT ON VIEW summary IS 'Each probe over all backends: timing, and the largest backend''s memory.';

CREATE VIEW losses AS SELECT evicted, dropped FROM _pool_losses();
COMMENT ON VIEW losses IS 'Records lost to a full pool: evicted before a flush(), or never made.';

-- Makes flush() and reset() take turns, so that a flush cannot bring back what a reset removed.
CREATE FUNCTION _lock_tables(caller text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE 'cannot execute benchprobe.%() %', caller,
              CASE WHEN pg_is_in_recovery() THEN 'on a standby' ELSE 'in a read-only transaction' END
        USING ERRCODE = 'read_only_sql_transaction',
              HINT = 'benchprobe.report() and the views show live records without writing.';
    END IF;
    LOCK benchprobe.backend_timing IN SHARE ROW EXCLUSIVE MODE;
END $$;
COMMENT ON FUNCTION _lock_tables IS 'Internal: serialises writers of the probe tables.';

CREATE FUNCTION flush() RETURNS bigint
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
COMMENT ON FUNCTION flush IS 'Copies shared memory to the tables; returns how many records changed.';

CREATE FUNCTION reset() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM benchprobe._lock_tables('reset');
    DELETE FROM benchprobe.backend_timing;
    DELETE FROM benchprobe.memory_sample;
    PERFORM benchprobe._discard_records();
END $$;
COMMENT ON FUNCTION reset IS 'Forgets this database''s probe results. Experiments stay.';

CREATE FUNCTION sample(pid integer DEFAULT pg_backend_pid()) RETURNS memory_sample
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken benchprobe.memory_sample;
BEGIN
    SELECT pid, clock_timestamp(), m.*
    INTO taken.pid, taken.sampled_at, taken.rss_anon_bytes, taken.swap_bytes, taken.rss_bytes
    FROM benchprobe._process_memory(pid) m;
    IF NOT FOUND THEN
        RAISE 'PID % is not a process of this server', pid
        USING ERRCODE = CASE WHEN pid IS NULL THEN '22004' ELSE '22023' END,
              HINT = 'Give a pid from pg_stat_activity.';
    END IF;
    IF NOT current_setting('transaction_read_only')::boolean THEN
        INSERT INTO benchprobe.memory_sample SELECT (taken).*;
    END IF;
    RETURN taken;
END $$;
COMMENT ON FUNCTION sample IS 'A backend''s memory now; kept in memory_sample unless read-only.';
