-- The top-level statements in this database of each role that this login can become, with only the
-- columns that add up, and without the harness's own, which have the mark $1. With each comes whether
-- its role has been at work in a session of its own, so that the statement need not be a script's.
SELECT json_build_array(userid::bigint, left(s.query, 500),
           userid <> own.usesysid AND userid IN (SELECT usesysid FROM pg_stat_get_activity(NULL)
               WHERE datid = own.datid AND usesysid IS NOT NULL AND state_change > own.backend_start),
           (SELECT json_object_agg(key, value) FROM jsonb_each(to_jsonb(s))
            WHERE key !~ '^(min|max|mean|stddev)_|id$' AND jsonb_typeof(value) = 'number' AND value <> '0'))
FROM :schema.pg_stat_statements s, pg_stat_get_activity(pg_backend_pid()) own
WHERE dbid = own.datid AND pg_has_role(own.usesysid, userid, 'MEMBER')
  AND calls > 0 AND to_jsonb(s)->'toplevel' IS DISTINCT FROM 'false' AND strpos(s.query, $1) = 0
