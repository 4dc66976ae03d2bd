-- A variant's settings are for its workload. They must not make watching it costly, or stop it.
SELECT pg_catalog.set_config(name, value, false)
FROM (VALUES ('jit', 'off'), ('max_parallel_workers_per_gather', '0'), ('statement_timeout', '0'),
             ('idle_session_timeout', '0'), ('transaction_timeout', '0'), ('search_path', 'pg_catalog'),
             ('default_transaction_isolation', 'read committed')) AS own (name, value)
WHERE pg_catalog.current_setting(name, true) IS NOT NULL
