\i planted.setup.sql
CREATE EXTENSION dblink;
CREATE FUNCTION spin() RETURNS void LANGUAGE sql AS $$
    SELECT dblink_connect('spin', format('host=%s dbname=%s user=%s application_name=spin',
        current_setting('unix_socket_directories'), current_database(), current_user));
    SELECT dblink_send_query('spin', 'DO $x$ BEGIN LOOP END LOOP; END $x$');
$$;
