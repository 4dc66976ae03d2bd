-- Whether the clients of any benchprobe are at work in this database.
SELECT to_json(EXISTS (SELECT FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE 'benchprobe load%' AND state <> 'idle'))
