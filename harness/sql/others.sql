-- What else goes on while the clients named $1 take turns. $2 lists the backends from before them.
-- The state of other roles' sessions is hidden, but not that they hold a snapshot or an id.
SELECT json_build_object(
    'all', coalesce(json_agg(pid), '[]'),
    'new_at_work', coalesce(json_agg(pid) FILTER (
        WHERE application_name NOT LIKE 'benchprobe%' AND usesysid IS NOT NULL AND NOT $2::jsonb @> to_jsonb(pid)
          AND (state = 'active' OR backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)), '[]'),
    'keeps_locks', count(*) FILTER (WHERE application_name = $1 AND state = 'idle' AND pid IN (
        SELECT pid FROM pg_locks WHERE locktype = 'advisory'
        -- A lock that ends with its transaction has an owner who holds that transaction's lock too.
        EXCEPT SELECT pid FROM pg_locks WHERE locktype = 'virtualxid')) > 0)
FROM pg_stat_get_activity(NULL)
