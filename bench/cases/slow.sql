-- About 50 ms of CPU, and again in :extra of every 9 transactions: 2 gives a ratio of 9/11.
\set turn :turn + 1
SELECT count(*) FROM (SELECT generate_series(1, 700000)) g;
\if :turn % 9 < :extra
SELECT count(*) FROM (SELECT generate_series(1, 700000)) g;
\endif
