-- How much room someone else's server has. Any role can run this.
SELECT json_build_object(
    'version', current_setting('server_version'), 'role', current_user,
    'free_connections', least(
        current_setting('max_connections')::integer
            - current_setting('superuser_reserved_connections')::integer
            - coalesce(current_setting('reserved_connections', true)::integer, 0) - count(*)
            -- Amazon RDS holds back more.
            - (SELECT coalesce(sum(substring(current_setting(name, true), '^[0-9]{1,6}$')::integer), 0)
               FROM unnest('{rds.rds_superuser_reserved_connections, rds.rds_reserved_connections}'::text[]) AS name),
        (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user)
            - count(*) FILTER (WHERE usename = session_user),
        (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
            - count(*) FILTER (WHERE datname = current_database())),
    -- The state of other roles' sessions is hidden, but not that they hold a snapshot or an id.
    'others_active', count(*) FILTER (WHERE pid <> pg_backend_pid() AND application_name <> 'benchprobe'
        AND (state = 'active' OR backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)),
    'xids_left', (SELECT 2147483647 - max(age(datfrozenxid)) FROM pg_database),
    'next_xid', txid_snapshot_xmax(txid_current_snapshot()))
FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL
