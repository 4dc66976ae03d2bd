-- A query whose rows are the statements that put each sequence back where it is now; null if there is none.
SELECT 'VALUES ' || string_agg(
    format('((SELECT format(''SELECT setval(%s, %%s, %%L)'', last_value, is_called) FROM %s))',
           seqrelid, seqrelid::regclass), ', ')
FROM pg_sequence JOIN pg_class ON oid = seqrelid
WHERE relpersistence <> 't'
