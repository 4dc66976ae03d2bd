-- This connection's database and login role, and the backends that have both, this one among them.
SELECT json_build_array(own.datid::bigint, own.usesysid::bigint, array_agg(other.pid))
FROM pg_stat_get_activity(pg_backend_pid()) own JOIN pg_stat_get_activity(NULL) other USING (datid, usesysid)
GROUP BY own.datid, own.usesysid
