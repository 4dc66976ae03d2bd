-- The shop's application. postgresql.log is what PostgreSQL 15 logged, with log_statement = all, for:
--   pgbench --no-vacuum --protocol prepared --client 2 --transactions 15 --random-seed 1 --file traffic.sql
\set customer random(1, 2000)
\set product random(1, 2500)
\set store random(1, 4)
\set day random(0, 300)
SELECT name, email FROM customer WHERE id = :customer;
SELECT title, price FROM product WHERE id = :product;
SELECT store, quantity FROM stock WHERE product = :product;
SELECT o.day, p.title FROM orders o JOIN product p ON p.id = o.product WHERE o.customer = :customer ORDER BY o.id DESC LIMIT 5;
\if :store <= 2
BEGIN;
UPDATE stock SET quantity = quantity - 1 WHERE store = :store AND product = :product;
INSERT INTO orders (customer, product, quantity, day) VALUES (:customer, :product, 1, current_date) RETURNING id;
COMMIT;
\elif :store = 3
SELECT day, sum(quantity) FROM orders WHERE day - :day::integer = '2025-01-01' GROUP BY day;
\else
SELECT product FROM orders WHERE customer <= 5 + :day % 5 GROUP BY product ORDER BY sum(0.5 ^ (date '2026-06-01' - day)) DESC, product LIMIT 3;
SELECT checkpoints_timed FROM pg_stat_bgwriter;
\endif
