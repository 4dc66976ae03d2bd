-- The role that owns most tables, which is taken for the application's; whether a schema has its name;
-- the settings that its sessions get here, the weakest first; and the other roles that have settings.
WITH main AS (
    SELECT r.oid, rolname FROM pg_class c JOIN pg_roles r ON r.oid = relowner
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p') GROUP BY 1, 2 ORDER BY count(*) DESC, 2 LIMIT 1
), here AS (
    SELECT * FROM pg_db_role_setting
    WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
)
SELECT json_build_array(
    (SELECT rolname FROM main),
    EXISTS (SELECT FROM main JOIN pg_namespace ON nspname = rolname),
    ARRAY(SELECT setting FROM here, unnest(setconfig) AS setting
          WHERE setrole IN (0, (SELECT oid FROM main)) ORDER BY setrole <> 0, setdatabase <> 0),
    ARRAY(SELECT DISTINCT rolname FROM here JOIN pg_roles r ON r.oid = setrole
          WHERE setrole NOT IN (SELECT oid FROM main) ORDER BY 1))
