-- What the target's tables hold, in the shape of the store's run_backend and run_probe.
SELECT jsonb_build_object(
    'backends', ARRAY(
        SELECT to_jsonb(t) - '{began_at,backend_start,bucket_ns,bucket_count}'::text[]
               || coalesce(to_jsonb(peak) - '{pid,began_at}'::text[], '{}')
        FROM benchprobe.backend_timing t
        LEFT JOIN (SELECT pid, began_at, max(rss_anon_bytes + swap_bytes) AS private_bytes,
                          max(rss_bytes) AS rss_bytes, max(context_bytes) AS context_bytes
                   FROM benchprobe.memory_sample GROUP BY pid, began_at) peak USING (pid, began_at)
        ORDER BY began_at),
    'probes', ARRAY(
        SELECT jsonb_build_object('probe', probe, 'detail', detail,
                                  'bucket_ns', array_agg(ns ORDER BY ns),
                                  'bucket_count', array_agg(n ORDER BY ns))
        FROM (SELECT probe, detail, ns, sum(n) AS n
              FROM benchprobe.backend_timing, unnest(bucket_ns, bucket_count) AS bucket (ns, n)
              GROUP BY probe, detail, ns) merged
        GROUP BY probe, detail),
    'records_lost', (SELECT evicted + dropped FROM benchprobe.losses))
