BEGIN;
SET LOCAL statement_timeout = 0;
CREATE TABLE :schema.pgbench_history (tid integer, bid integer, aid :aid, delta integer, mtime timestamp, filler char(22));
CREATE TABLE :schema.pgbench_tellers (tid integer NOT NULL, bid integer, tbalance integer, filler char(84))
    WITH (fillfactor = :fillfactor);
CREATE TABLE :schema.pgbench_accounts (aid :aid NOT NULL, bid integer, abalance integer, filler char(84))
    WITH (fillfactor = :fillfactor);
CREATE TABLE :schema.pgbench_branches (bid integer NOT NULL, bbalance integer, filler char(88))
    WITH (fillfactor = :fillfactor);
-- The rows go here.
ALTER TABLE :schema.pgbench_branches ADD PRIMARY KEY (bid);
ALTER TABLE :schema.pgbench_tellers ADD PRIMARY KEY (tid);
ALTER TABLE :schema.pgbench_accounts ADD PRIMARY KEY (aid);
COMMIT;
VACUUM (ANALYZE) :schema.pgbench_branches, :schema.pgbench_tellers, :schema.pgbench_accounts, :schema.pgbench_history;
