-- A digest of each definition in this database, by a title that ends with the object's name. A table's has
-- its file and a column's its number, since one that is made again has lost its values.
WITH space AS (
    SELECT oid, nspname, nspowner, nspacl FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$|benchprobe_undo$)'
), relation AS (
    SELECT c.*, c.oid::regclass::text AS name FROM pg_class c JOIN space ON space.oid = relnamespace
), object (title, definition) AS (
    SELECT 'the schema ' || quote_ident(nspname),
           (nspowner, ARRAY(SELECT unnest(coalesce(nspacl, acldefault('n', nspowner)))::text ORDER BY 1))::text
    FROM space
    UNION ALL
    SELECT 'the index ' || name, (pg_get_indexdef(oid), indisvalid, indisclustered, indisreplident, reltablespace)::text
    FROM relation JOIN pg_index ON indexrelid = oid
    UNION ALL
    SELECT CASE WHEN relkind IN ('v', 'm') THEN 'the view ' ELSE 'the table ' END || name,
           (CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid) ELSE (oid, relfilenode)::text END,
            ARRAY(SELECT unnest(reloptions) ORDER BY 1), relowner, relrowsecurity, relforcerowsecurity, relreplident,
            ARRAY(SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1),
            ARRAY(SELECT (attname, item)::text FROM pg_attribute, unnest(attacl) AS item
                  WHERE attrelid = oid AND NOT attisdropped ORDER BY 1),
            pg_get_expr(relpartbound, oid), ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = oid ORDER BY 1))::text
    FROM relation WHERE relkind IN ('r', 'p', 'f', 'v', 'm')
    UNION ALL
    SELECT format('the column %s.%I', name, attname),
           (attnum, atttypid, atttypmod, attcollation, attnotnull, attstattarget, attstorage, attidentity,
            to_json(a) ->> 'attcompression', pg_get_expr(adbin, adrelid),
            ARRAY(SELECT option FROM unnest(attoptions) AS option WHERE option ^@ 'n_distinct' ORDER BY 1))::text
    FROM relation JOIN pg_attribute a ON attrelid = relation.oid
         LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE relkind IN ('r', 'p', 'f') AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT format('the constraint %s.%I', name, conname), pg_get_constraintdef(c.oid)
    FROM relation JOIN pg_constraint c ON conrelid = relation.oid
    UNION ALL
    SELECT format('the trigger %s.%I', name, tgname), (pg_get_triggerdef(t.oid), tgenabled)::text
    FROM relation JOIN pg_trigger t ON tgrelid = relation.oid WHERE NOT tgisinternal
    UNION ALL
    SELECT format('the policy %s.%I', name, polname),
           (polcmd, polpermissive, polroles, pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))::text
    FROM relation JOIN pg_policy ON polrelid = relation.oid
    UNION ALL
    SELECT format('the statistics %I.%I', nspname, stxname), (pg_get_statisticsobjdef(s.oid), stxstattarget, stxowner)::text
    FROM space JOIN pg_statistic_ext s ON stxnamespace = space.oid
    UNION ALL
    SELECT 'the function ' || p.oid::regprocedure,
           (pg_get_functiondef(p.oid), proowner,
            ARRAY(SELECT unnest(coalesce(proacl, acldefault('f', proowner)))::text ORDER BY 1))::text
    FROM space JOIN pg_proc p ON pronamespace = space.oid WHERE prokind <> 'a'
    UNION ALL
    SELECT 'the extension ' || quote_ident(extname), (extversion, extnamespace::regnamespace)::text FROM pg_extension
    UNION ALL
    SELECT 'the comment on ' || type || ' ' || identity, description
    FROM (SELECT classoid, objoid, objsubid, description FROM pg_description
          WHERE objoid >= 16384 OR classoid IN ('pg_namespace'::regclass, 'pg_extension'::regclass)
          UNION ALL SELECT classoid, objoid, 0, description FROM pg_shdescription) AS comment,
         pg_identify_object(classoid, objoid, objsubid)
    WHERE identity <> 'benchprobe_undo' AND coalesce(schema, '') !~ '^pg_temp'
)
SELECT coalesce(json_object_agg(title, hashtextextended(coalesce(definition, '') COLLATE "C", 0)), '{}') FROM object
