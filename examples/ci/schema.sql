CREATE TABLE orders AS SELECT n AS id, n % 5000 AS customer FROM generate_series(1, 50000) n;
CREATE INDEX ON orders (customer);
VACUUM ANALYZE orders;
