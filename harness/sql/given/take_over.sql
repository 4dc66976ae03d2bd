-- For single-user mode, in which a statement ends at an empty line. It lets the harness into a copied
-- cluster as postgres, and removes the subscriptions without a word to their publishers.
SET search_path = pg_catalog;

SET default_transaction_read_only = off;

DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'postgres') THEN
        CREATE ROLE postgres;
    END IF;
    ALTER ROLE postgres SUPERUSER LOGIN CONNECTION LIMIT -1 VALID UNTIL 'infinity';
    UPDATE pg_database SET datallowconn = true, datistemplate = false WHERE datname <> 'template0';
    DELETE FROM pg_shdepend WHERE classid = 'pg_subscription'::regclass;
END $$;

DELETE FROM pg_subscription RETURNING subname;

