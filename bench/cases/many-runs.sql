-- The median time of five reports of :runs runs, in 50 cells of two variants, each with a histogram of 100 buckets.
CREATE EXTENSION benchprobe;
SELECT benchprobe.ingest(jsonb_build_object(
    'format', 1, 'experiment', 'e', 'seq', 1, 'kind', 'experiment', 'name', 'e', 'started_at', now(), 'margin', 0.02,
    'confidence', 0.95, 'method', 1, 'variants', '[{"name": "a", "position": 1}, {"name": "b", "position": 2}]'::jsonb,
    'cells', ARRAY(SELECT jsonb_build_object('cell', n, 'workload', 'w' || n, 'clients', 4, 'measure', 'throughput',
                                             'schedule', 'blocks') FROM generate_series(1, 50) n))) AS stored \gset
INSERT INTO benchprobe.run (experiment_id, cell, round, variant, status, tps, transactions, seconds, round_seconds, errors,
                            latency_ms, bucket_us, bucket_count, server_cpu_us, metrics)
SELECT 'e', cell, round, variant, 'ok', (CASE WHEN variant = 'b' AND cell <= 5 THEN 900 ELSE 1000 END) + random() * 50, 1000, 1, 3, 0,
       4, ARRAY(SELECT generate_series(1000, 10900, 100)), array_fill(10, '{100}'), 30 + random(),
       '{"usage": {"cpu_us": 30000, "user_us": 20000, "system_us": 10000, "queued_us": 500, "switches": 1000, "client_cpu_us": 9000},
         "counters": {"database.blks_hit": 4000, "database.xact_commit": 1000, "database.tup_fetched": 1000},
         "waits": {"CPU": 9, "Client:ClientRead": 7}, "wait_samples": 4, "client_busy": 0.3, "steal": 0.01, "wrote_rows": false,
         "checkpoints": 0, "autovacuums": 0, "records_lost": 0, "all_transactions": 1100, "all_seconds": 1.2,
         "round_trip_ms": 0.03, "database_bytes": 24000000}'
FROM generate_series(1, :runs / 100) round, generate_series(1, 50) cell, unnest('{a,b}'::text[]) variant;
VACUUM ANALYZE;
SET work_mem = '64MB';
CREATE FUNCTION pg_temp.seconds(report text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz := clock_timestamp();
BEGIN
    EXECUTE format('SELECT count(*) FROM benchprobe.%I(''e'')', report);
    RETURN round(extract(epoch FROM clock_timestamp() - start)::numeric, 2);
END $$;
SELECT format('%s runs, %s: %s s', :runs, report, percentile_disc(0.5) WITHIN GROUP (ORDER BY pg_temp.seconds(report)))
FROM unnest('{report,report_json,report_html}'::text[]) AS report, generate_series(1, 5) GROUP BY report ORDER BY report;
