-- A digest of a query's rows, in any order.
SET LOCAL statement_timeout = :limit;
SET LOCAL search_path TO DEFAULT;
SELECT count(*) || ' rows, ' || left(md5(coalesce(string_agg(line, '' ORDER BY line COLLATE "C"), '')), 8)
FROM (SELECT md5(to_json(answer)::text) AS line FROM (:query) answer) lines
