-- What else goes on while the clients named $1 take turns. $2 lists the backends from before them.
-- The state of other roles' sessions is hidden, but not that they hold a snapshot or an id.
SELECT json_build_object(
    'all', coalesce(json_agg(pid), '[]'),
    'new_at_work', coalesce(json_agg(pid) FILTER (
        WHERE application_name NOT LIKE 'benchprobe%' AND usesysid IS NOT NULL AND NOT $2::jsonb @> to_jsonb(pid)
          AND (state = 'active' OR backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)), '[]'),
    'keeps_locks', count(*) FILTER (WHERE application_name = $1 AND state = 'idle' AND pid IN (
        -- The owner must be outside any transaction in the same reading that shows its lock. Even one
        -- reading has two steps, for a transaction's own lock and for the rest, so both must say so.
        SELECT pid FROM pg_locks GROUP BY pid
        HAVING bool_or(locktype = 'advisory' AND virtualtransaction LIKE '%/0')
           AND NOT bool_or(locktype = 'virtualxid'))) > 0)
FROM pg_stat_get_activity(NULL)
