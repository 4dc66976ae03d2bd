-- The settings that someone chose, and then the others, without those that only say where a cluster lives.
SELECT jsonb_build_array(coalesce(jsonb_object_agg(name, value) FILTER (WHERE is_chosen), '{}'),
                         coalesce(jsonb_object_agg(name, value) FILTER (WHERE NOT is_chosen AND is_steady), '{}'))
FROM pg_settings, LATERAL (SELECT
    CASE name WHEN 'search_path' THEN reset_val ELSE current_setting(name) END AS value,
    source NOT IN ('default', 'override', 'session', 'environment variable')
        OR name = 'search_path' AND reset_val <> boot_val
        OR name IN ('block_size', 'data_checksums', 'wal_block_size', 'wal_segment_size') AS is_chosen,
    context <> 'internal' AND name NOT IN ('data_directory', 'transaction_read_only') AS is_steady) AS kind
WHERE name NOT IN ('application_name', 'client_encoding', 'cluster_name', 'dynamic_library_path',
                   'extension_control_path', 'extension_destdir', 'external_pid_file',
                   'listen_addresses', 'port', 'unix_socket_directories')
  -- These can hold secrets.
  AND name !~ '(_command|conninfo|_file|password|passphrase|secret|_key|token)$'
