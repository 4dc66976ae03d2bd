-- Walks through 220 MB, so that plain RSS grows all along; needs warm.setup.sql.
\set turn :turn + 1
SELECT length(filler) FROM wide WHERE id = 2 * :turn;
