-- Follows clients.sql: what they and their parallel workers are doing at this instant. Without
-- track_activities a backend has no state, but from 14 on it still has its wait events.
SELECT coalesce(jsonb_object_agg(doing, backends), '{}')
FROM (SELECT CASE WHEN backend_type = 'parallel worker' THEN 'Worker'
                  WHEN wait_event IS NOT NULL THEN wait_event_type || ':' || wait_event
                  WHEN state IN ('active', 'disabled') THEN 'CPU'
                  ELSE 'Client:ClientRead' END AS doing,
             count(*) AS backends
      FROM activity
      WHERE coalesce(leader_pid, pid) IN (SELECT pid FROM client) AND state IS NOT NULL
        AND (state <> 'disabled' OR backend_type = 'parallel worker'
             OR current_setting('server_version_num')::integer >= 140000)
      GROUP BY 1) sample
