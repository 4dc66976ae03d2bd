-- The planner's statistics of the tables that are named in the JSON array $1: their names, and a digest.
SELECT json_build_array(
    coalesce(array_agg(DISTINCT format('%I.%I', schemaname, tablename)), '{}'),
    md5(coalesce(string_agg(
        ROW(attname, null_frac, avg_width, n_distinct, correlation, most_common_freqs)::text
            || concat(most_common_vals, histogram_bounds, most_common_elems),
        '' ORDER BY schemaname, tablename, attname), '')))
FROM pg_stats
WHERE $1::jsonb ? tablename::text AND NOT inherited AND schemaname NOT IN ('pg_catalog', 'information_schema')
