-- shared_buffers, and the memory: effective_cache_size is usually three quarters of it, if anyone has set it.
SELECT json_build_array(pg_size_bytes(current_setting('shared_buffers')),
    CASE WHEN source <> 'default' THEN pg_size_bytes(current_setting(name)) / 3 * 4 END)
FROM pg_settings WHERE name = 'effective_cache_size'
