-- The ways in which this role could learn what the server runs on.
SELECT json_build_array(
EXISTS (SELECT FROM pg_extension WHERE extname = 'benchprobe'), current_setting('is_superuser')::boolean, pg_backend_pid())
