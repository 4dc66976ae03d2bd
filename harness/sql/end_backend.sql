-- Ends backend $1, if it is younger than this connection.
SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity($1)
WHERE backend_start > (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid()))
