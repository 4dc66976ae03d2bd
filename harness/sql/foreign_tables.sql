-- The names of foreign tables, and of the tables that have one as a partition or a child.
WITH RECURSIVE reaching AS (
    SELECT ftrelid AS id FROM pg_catalog.pg_foreign_table
    UNION
    SELECT inhparent FROM pg_catalog.pg_inherits JOIN reaching ON inhrelid = id
)
SELECT relname FROM pg_catalog.pg_class JOIN reaching ON oid = id
