-- The pids of the clients with the application_name $1, oldest first.
SELECT coalesce(json_agg(pid ORDER BY backend_start), '[]') FROM pg_stat_get_activity(NULL)
WHERE application_name = $1 AND backend_type = 'client backend'
