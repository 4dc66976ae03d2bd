-- What would react to tables in the schema $1. Any role can run this.
SELECT json_build_object(
    'publications', ARRAY(
        SELECT quote_ident(pubname) FROM pg_publication p
        WHERE puballtables OR EXISTS (
            SELECT FROM pg_publication_tables t WHERE t.pubname = p.pubname AND schemaname = $1)
        ORDER BY 1),
    'triggers', ARRAY(
        SELECT quote_ident(evtname) FROM pg_event_trigger
        WHERE evtenabled IN ('O', 'A') AND starts_with(evtevent, 'ddl_command') ORDER BY 1),
    -- pgoutput sends only what is published. Other plugins send every table.
    'slots', ARRAY(
        SELECT slot_name FROM pg_replication_slots
        WHERE database = current_database() AND plugin <> 'pgoutput' ORDER BY 1))
