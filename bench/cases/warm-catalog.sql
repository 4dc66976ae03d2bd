-- Fills the catalog caches with 2,000 tables; needs warm.setup.sql.
\set n random(1, 2000)
SELECT count(*) FROM t:n;
