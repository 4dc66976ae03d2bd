-- Whether a copy keeps the original's setting $1, whose value is $2. Null if nobody would miss it.
SELECT to_json(CASE
    WHEN $1 ~ '^(lc_messages|client_|log_|dynamic_|pg_stat_statements\.|auto_explain\.|cron\.)' THEN NULL
    WHEN $1 IN ('max_prepared_transactions', 'max_locks_per_transaction', 'default_transaction_isolation') THEN true
    -- An application's or a module's own.
    WHEN name IS NULL AND $1 ~ '^[a-z_]\w*\.[a-z_]\w*$'
      OR category ~ '^(Query Tuning|Version and Platform)|Locale and Formatting'
      OR $1 IN ('search_path', 'work_mem', 'hash_mem_multiplier', 'temp_buffers', 'effective_io_concurrency',
                'max_parallel_workers_per_gather', 'bytea_output', 'xmloption', 'xmlbinary', 'check_function_bodies',
                'gin_fuzzy_search_limit', 'gin_pending_list_limit', 'synchronous_commit')
        THEN set_config($1, $2, true) IS NOT NULL
    WHEN category ~ '^(Connections|File Locations|Reporting|Process Title|Replication|Statistics)|Archiv|Recovery'
      OR $2 IN ('', current_setting(name)) THEN NULL
    ELSE false
END)
FROM (SELECT $1::text, $2::text) AS given LEFT JOIN pg_settings ON lower(name) = $1
