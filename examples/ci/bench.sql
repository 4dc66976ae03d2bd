\set customer random(0, 4999)
SELECT count(*) FROM orders WHERE customer = :customer;
