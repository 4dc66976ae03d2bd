-- @fence.inspect() fails if its transaction has changed anything outside the schema @schema. It goes
-- by that transaction's own locks, rows and counts, so other sessions' work is never taken for it.

-- Noted beforehand, since an object that has been dropped has no schema and no name.
CREATE UNLOGGED TABLE @fence.theirs (classid, objid, name) AS
SELECT classid, objid, pg_describe_object(classid, objid, 0)
FROM pg_namespace n, LATERAL (
    SELECT 'pg_namespace'::regclass::oid, n.oid
    UNION SELECT 'pg_class'::regclass, oid FROM pg_class
          WHERE relnamespace = n.oid AND nspname NOT IN ('@schema', '@fence')
    UNION SELECT classid, objid FROM pg_depend
          WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, n.oid) AND nspname NOT IN ('@schema', '@fence')
) AS member (classid, objid)
WHERE NOT starts_with(nspname, 'pg_');
CREATE INDEX ON @fence.theirs (objid);
ANALYZE @fence.theirs;

-- Whether this transaction, or one within it, wrote a row. No other's is visible while in progress.
CREATE FUNCTION @fence.is_own(writer xid) RETURNS boolean LANGUAGE plpgsql COST 10000 AS $$
BEGIN
    RETURN txid_status(txid_current() + age((txid_current() % 4294967296)::text::xid) - age(writer)) = 'in progress';
EXCEPTION WHEN invalid_parameter_value THEN
    -- A frozen row's id may seem to lie in the future.
    RETURN false;
END$$;

CREATE FUNCTION @fence.inspect() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    changed text;
    own_age integer := age((txid_current_if_assigned() % 4294967296)::text::xid);
BEGIN
    -- Rows, comments, and most that is altered or dropped.
    SELECT t.name INTO changed
    FROM pg_locks l JOIN @fence.theirs t
         ON (t.classid, t.objid) = (coalesce(l.classid, 'pg_class'::regclass), coalesce(l.relation, l.objid))
    WHERE pid = pg_backend_pid() AND locktype IN ('relation', 'object')
      AND mode NOT IN ('AccessShareLock', 'RowShareLock')
    ORDER BY t.objid LIMIT 1;

    -- What belongs to no schema.
    IF changed IS NULL AND own_age IS NOT NULL THEN
        SELECT 'the catalog ' || relname INTO changed FROM pg_class
        WHERE relnamespace = 'pg_catalog'::regnamespace AND relname = ANY ('{
                pg_am, pg_auth_members, pg_authid, pg_database, pg_db_role_setting, pg_default_acl, pg_event_trigger,
                pg_extension, pg_foreign_data_wrapper, pg_foreign_server, pg_language, pg_largeobject,
                pg_largeobject_metadata, pg_parameter_acl, pg_publication, pg_publication_namespace, pg_publication_rel,
                pg_replication_origin, pg_shdescription, pg_shseclabel, pg_subscription, pg_tablespace, pg_user_mapping}')
          AND pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
              + pg_stat_get_xact_tuples_deleted(oid) > 0;
    END IF;

    -- New objects and grants, which take no such lock. Whole catalogs are read only if one was written.
    IF changed IS NULL AND own_age IS NOT NULL AND (NOT current_setting('track_counts')::boolean OR EXISTS (
        SELECT FROM unnest('{pg_class, pg_attribute, pg_proc, pg_type, pg_namespace, pg_depend, pg_cast}'::regclass[]) AS c
        WHERE pg_stat_get_xact_tuples_inserted(c) + pg_stat_get_xact_tuples_updated(c) > 0))
    THEN
        WITH recent AS MATERIALIZED (
            SELECT * FROM (
                SELECT xmin, tableoid, oid, relnamespace FROM pg_class
                UNION ALL SELECT a.xmin, c.tableoid, c.oid, relnamespace
                          FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid WHERE attacl IS NOT NULL
                UNION ALL SELECT xmin, tableoid, oid, pronamespace FROM pg_proc
                UNION ALL SELECT xmin, tableoid, oid, typnamespace FROM pg_type
                UNION ALL SELECT xmin, tableoid, oid, oid FROM pg_namespace
                UNION ALL SELECT xmin, classid, objid, refobjid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
                -- A cast goes with the schema only if one of its types does.
                UNION ALL SELECT c.xmin, c.tableoid, c.oid, s.typnamespace
                          FROM pg_cast c JOIN pg_type s ON s.oid = castsource JOIN pg_type t ON t.oid = casttarget
                          WHERE t.typnamespace <> '@schema'::regnamespace
            ) AS written (writer, classid, objid, namespace)
            WHERE own_age::bigint - age(writer) BETWEEN 0 AND 10000000 AND namespace <> '@schema'::regnamespace)
        SELECT pg_describe_object(classid, objid, 0) INTO changed FROM recent
        WHERE namespace::regnamespace::text !~ '^pg_(toast|temp)' AND @fence.is_own(writer) LIMIT 1;
    END IF;

    IF changed IS NOT NULL THEN
        RAISE 'this statement reaches %, and was rolled back', changed
            USING HINT = 'On a running server a setup file must stay in benchprobe''s own schema; make that change yourself beforehand.';
    END IF;
END$$;

-- A setup file may change its role.
GRANT USAGE ON SCHEMA @fence TO PUBLIC;
GRANT SELECT ON @fence.theirs TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA @fence TO PUBLIC;
