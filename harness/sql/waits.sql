-- What the run's backends and their parallel workers are doing at this instant.
SELECT coalesce(jsonb_object_agg(doing, backends), '{}')
FROM (SELECT CASE WHEN backend_type = 'parallel worker' THEN 'Worker'
                  WHEN wait_event IS NOT NULL THEN wait_event_type || ':' || wait_event
                  WHEN state = 'active' THEN 'CPU'
                  ELSE 'Client:ClientRead' END AS doing,
             count(*) AS backends
      FROM pg_stat_get_activity(NULL)
      WHERE application_name = :name AND state <> 'disabled'
      GROUP BY 1) sample
