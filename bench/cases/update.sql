-- One update; needs planted.setup.sql.
\set id random(1, 200000)
UPDATE planted SET balance = balance + 1 WHERE id = :id;
