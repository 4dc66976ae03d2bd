-- The settings that someone chose, without those that only say where a cluster lives.
SELECT coalesce(jsonb_object_agg(name, CASE name WHEN 'search_path' THEN reset_val ELSE current_setting(name) END), '{}')
FROM pg_settings
WHERE (source NOT IN ('default', 'override', 'session', 'environment variable')
       OR name = 'search_path' AND reset_val <> boot_val
       OR name IN ('block_size', 'data_checksums', 'wal_block_size', 'wal_segment_size'))
  AND name NOT IN ('application_name', 'client_encoding', 'cluster_name', 'dynamic_library_path',
                   'extension_control_path', 'extension_destdir', 'external_pid_file',
                   'listen_addresses', 'port', 'unix_socket_directories')
  -- These can hold secrets.
  AND name !~ '(_command|conninfo|_file|password|passphrase|secret|_key|token)$'
