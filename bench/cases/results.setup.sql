CREATE TABLE person (id serial PRIMARY KEY, name text, team integer, born timestamptz, score float8,
                     added timestamptz DEFAULT now());
INSERT INTO person (name, team, born, score, added)
SELECT (ARRAY['adam', 'Bea', 'carl', 'Dora'])[g % 4 + 1] || g, g % 5,
       timestamptz '2000-01-01 20:00+00' + g * interval '1 day', 1.0 / g, '2020-01-01 00:00+00'
FROM generate_series(1, 2000) g;
CREATE INDEX ON person (team DESC, score);
CREATE VIEW today AS SELECT localtimestamp(0)::text AS clock;
CREATE FUNCTION coin() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN random() < 0.5; END';
ANALYZE person;
