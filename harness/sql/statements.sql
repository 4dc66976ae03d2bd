-- This role's top-level statements in this database, with only the columns that add up, and without
-- the harness's own queries.
SELECT json_build_array(left(query, 500),
           (SELECT json_object_agg(key, value) FROM jsonb_each(to_jsonb(s))
            WHERE key !~ '^(min|max|mean|stddev)_|id$' AND jsonb_typeof(value) = 'number' AND value <> '0'))
FROM :schema.pg_stat_statements s
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND userid = (SELECT oid FROM pg_roles WHERE rolname = current_user)
  AND calls > 0 AND to_jsonb(s)->'toplevel' IS DISTINCT FROM 'false'
  AND query !~ 'pg_stat_|^SELECT CASE WHEN .1::text IS NULL THEN pg_database_size|FROM pg_extension WHERE|txid_current_snapshot|pg_catalog\.(set_config|pg_partitioned_table)|pg_prewarm|^SET jit = off|^EXECUTE sample|count\(\*\) from pgbench_branches'
