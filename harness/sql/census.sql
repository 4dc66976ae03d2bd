-- The tables in schema $1, or else in the database, each with the percentage of it that is worth reading.
SELECT coalesce(json_agg(json_build_array(
    CASE WHEN $1::text IS NULL AND nspname <> 'public' THEN nspname || '.' ELSE '' END || relname,
    format('%I.%I', nspname, relname),
    least(100, 100.0 * 32 * 1024 * 1024 / greatest(pg_relation_size(c.oid), 1)))), '[]')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE c.oid >= 16384 AND relkind IN ('r', 'm') AND relispopulated AND relpersistence <> 't'
  AND nspname = coalesce($1, nspname) AND has_table_privilege(c.oid, 'SELECT')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))
