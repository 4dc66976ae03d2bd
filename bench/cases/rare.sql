-- An indexed lookup. With rare = 1, one in 20,000 is followed by about 50 ms of CPU.
\set id random(1, 200000)
SELECT balance FROM planted WHERE id = :id;
\if :rare = 1 and :id <= 10
SELECT count(*) FROM (SELECT generate_series(1, 700000)) g;
\endif
