-- What backends younger than this connection recorded, in the shape of the store's run_backend and
-- run_probe.
WITH record AS MATERIALIZED (
    SELECT * FROM benchprobe.timing
    WHERE began_at > (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid())))
SELECT jsonb_build_object(
    'backends', ARRAY(
        SELECT to_jsonb(t) - '{began_at,backend_start,bucket_ns,bucket_count}'::text[]
               || coalesce(to_jsonb(peak) - '{pid,began_at}'::text[], '{}')
        FROM record t
        LEFT JOIN (SELECT pid, began_at, max(private_bytes) AS private_bytes,
                          max(rss_bytes) AS rss_bytes, max(context_bytes) AS context_bytes
                   FROM benchprobe.memory GROUP BY pid, began_at) peak USING (pid, began_at)
        ORDER BY began_at),
    'probes', ARRAY(
        SELECT jsonb_build_object('probe', probe, 'detail', detail,
                                  'bucket_ns', array_agg(ns ORDER BY ns),
                                  'bucket_count', array_agg(n ORDER BY ns))
        FROM (SELECT probe, detail, ns, sum(n) AS n
              FROM record, unnest(bucket_ns, bucket_count) AS bucket (ns, n)
              GROUP BY probe, detail, ns) merged
        GROUP BY probe, detail),
    'records_lost', (SELECT evicted + dropped FROM benchprobe.losses))
