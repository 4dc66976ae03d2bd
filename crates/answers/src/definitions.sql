-- The text of each of the user's views, materialized views and functions that has one of the names
-- in $1. A compiled function has none, so a volatile one stands as a call of random(). It runs on the
-- statement's own search_path, and so names its schemas.
SELECT pg_catalog.pg_get_viewdef(c.oid)
FROM pg_catalog.pg_class c
WHERE c.relname OPERATOR(pg_catalog.=) ANY ($1::pg_catalog.name[])
  AND c.relkind OPERATOR(pg_catalog.=) ANY ('{v,m}')
  AND c.oid OPERATOR(pg_catalog.>=) 16384::pg_catalog.oid
UNION ALL
SELECT CASE WHEN p.probin IS NOT NULL AND p.provolatile OPERATOR(pg_catalog.=) 'v' THEN 'random()'
            WHEN p.prosrc OPERATOR(pg_catalog.=) '' THEN pg_catalog.pg_get_functiondef(p.oid)
            ELSE p.prosrc END
FROM pg_catalog.pg_proc p
WHERE p.proname OPERATOR(pg_catalog.=) ANY ($1::pg_catalog.name[])
  AND p.oid OPERATOR(pg_catalog.>=) 16384::pg_catalog.oid
