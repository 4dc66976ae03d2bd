SELECT CASE WHEN $1::text IS NULL THEN pg_database_size(current_database()) ELSE
(SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relkind = 'r') END
-- The bytes in schema $1, or else in the database. statements.sql knows this query by its first words.
