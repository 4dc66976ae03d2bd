-- An indexed lookup. With busy = 1, the first client also starts a backend that spins.
\if :busy = 1 and :client_id = 0
SELECT spin();
\set busy 0
\endif
\set id random(1, 200000)
SELECT balance FROM planted WHERE id = :id;
