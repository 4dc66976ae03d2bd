CREATE TABLE wide AS SELECT id, repeat('x', 1000) AS filler FROM generate_series(1, 200000) id;
ALTER TABLE wide ADD PRIMARY KEY (id);
SELECT format('CREATE TABLE t%s (id int PRIMARY KEY, note text)', n) FROM generate_series(1, 2000) n \gexec
