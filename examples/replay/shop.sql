-- A small shop. It stands for a dump of your database, in any of pg_dump's formats.
CREATE TABLE customer (id integer PRIMARY KEY, email text UNIQUE NOT NULL, name text NOT NULL);
CREATE TABLE product (id integer PRIMARY KEY, title text NOT NULL, price numeric(8, 2) NOT NULL);
CREATE TABLE stock (store integer, product integer REFERENCES product, quantity integer NOT NULL,
                    PRIMARY KEY (store, product));
CREATE TABLE orders (id serial PRIMARY KEY, customer integer NOT NULL, product integer NOT NULL,
                     quantity integer NOT NULL, day date NOT NULL);

INSERT INTO customer SELECT n, 'c' || n || '@example.org', 'Customer ' || n FROM generate_series(1, 2000) n;
INSERT INTO product SELECT n, 'Product ' || n, 1 + n * 37 % 9900 / 100.0 FROM generate_series(1, 2500) n;
INSERT INTO stock SELECT store, id, 1000 FROM generate_series(1, 4) store, product;
INSERT INTO orders (customer, product, quantity, day)
SELECT 1 + n * 7 % 2000, 1 + n * 13 % 2500, 1 + n % 3, date '2025-01-01' + n / 60
FROM generate_series(1, 20000) n;

ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customer, ADD FOREIGN KEY (product) REFERENCES product;
CREATE INDEX ON orders (customer);
CREATE INDEX ON orders (day);
