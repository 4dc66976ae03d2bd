-- Follows clients.sql: their pids, oldest first.
SELECT coalesce(json_agg(pid ORDER BY backend_start), '[]') FROM client
