-- The backends of a run's clients, as the query "client", for backends.sql and waits.sql. A script can
-- change its application_name, but not its database, the role that it logged in as, or when it did so.
-- Behind a pooler the backends are older than the run, and there is nothing but the name to go by.
WITH activity AS MATERIALIZED (
    SELECT pid, leader_pid, datid, usesysid, application_name, backend_type, backend_start,
           state, wait_event_type, wait_event
    FROM pg_stat_get_activity(NULL)),
client AS (
    SELECT pid, backend_start FROM activity
    -- A role that has been set may not see the type of its own login's backends.
    WHERE coalesce(backend_type = 'client backend', true) AND (application_name = :name OR :is_new)
    -- Whoever else connects, such as the script's own dblink, has another name or comes later.
    ORDER BY application_name = :name DESC, backend_start LIMIT :clients)
