-- Updates one of :rows rows and holds its lock for a while; needs planted.setup.sql.
\set id random(1, :rows)
BEGIN;
UPDATE planted SET balance = balance + 1 WHERE id = :id;
SELECT pg_sleep(0.001);
COMMIT;
