-- The private memory of backend $1, and what it is doing. Without track_activities it has no state,
-- and only its wait event tells whether it is at work.
SELECT json_build_object('private', rss_anon_bytes + swap_bytes,
    'state', CASE WHEN state = 'idle' THEN 'idle' WHEN state LIKE 'idle%' THEN 'in_transaction' ELSE 'busy' END,
    'progress', coalesce((1e6 * extract(epoch FROM CASE WHEN wait_event IS NULL AND (state = 'active'
                              OR state = 'disabled' AND current_setting('server_version_num')::integer >= 140000)
                                    THEN clock_timestamp() ELSE state_change END))::bigint, 0))
FROM pg_stat_get_activity($1) a, benchprobe._process_memory(a.pid)
