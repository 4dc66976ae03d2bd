-- Fills shared buffers as far as they go: indexes first, then tables, the small before the large.
DO $$
DECLARE
    room     bigint := (SELECT setting::bigint * 9 / 10 FROM pg_settings WHERE name = 'shared_buffers');
    prewarm  regproc := (SELECT oid FROM pg_proc WHERE proname = 'pg_prewarm' LIMIT 1);
    relation record;
BEGIN
    FOR relation IN
        SELECT * FROM (SELECT oid, relkind, relname,
                              pg_relation_size(oid) / current_setting('block_size')::integer AS blocks
                       FROM pg_class
                       WHERE oid >= 16384 AND relkind IN ('i', 'r', 'm', 't') AND relpersistence <> 't') sized
        WHERE blocks > 0 ORDER BY relkind <> 'i', blocks, relname
    LOOP
        EXIT WHEN room <= 0;
        EXECUTE format('SELECT %s($1, last_block => $2)', prewarm)
        USING relation.oid::regclass, least(relation.blocks, room) - 1;
        room := room - relation.blocks;
    END LOOP;
END $$
