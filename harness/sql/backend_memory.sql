-- The private memory of backend $1, and what it is doing.
SELECT json_build_object('private', rss_anon_bytes + swap_bytes,
    'state', CASE WHEN state = 'idle' THEN 'idle' WHEN state LIKE 'idle%' THEN 'in_transaction' ELSE 'busy' END,
    'progress', coalesce((1e6 * extract(epoch FROM CASE WHEN state = 'active' AND wait_event IS NULL
                                    THEN clock_timestamp() ELSE state_change END))::bigint, 0))
FROM pg_stat_get_activity($1) a, benchprobe._process_memory(a.pid)
