-- What ALTER SYSTEM has set.
SELECT coalesce(json_object_agg(lower(name), setting ORDER BY seqno), '{}')
FROM pg_file_settings WHERE sourcefile LIKE '%/postgresql.auto.conf'
