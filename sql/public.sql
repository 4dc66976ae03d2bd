-- What programs may rely on. Lines may be added to the expected output, and columns and arguments
-- with defaults at their ends; nothing may go or change.
\pset format unaligned
\pset tuples_only true
SELECT format('%s(%s) %s', proname, replace(pg_get_function_arguments(oid), 'IN ', ''), pg_get_function_result(oid))
FROM pg_proc WHERE pronamespace = 'benchprobe'::regnamespace AND proname !~ '^_' ORDER BY 1;
SELECT format('%s (%s)', relname, string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum))
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
WHERE relnamespace = 'benchprobe'::regnamespace AND relname !~ '^_'
  AND (relkind IN ('v', 'c') OR relname IN ('backend_timing', 'memory_sample'))
GROUP BY relname ORDER BY relname;
