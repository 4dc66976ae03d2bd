-- What the command of 0.1.0 calls, so that it can go on using a shared store that has been updated.

CREATE FUNCTION _findings(id text, baseline text DEFAULT NULL, known comparison[] DEFAULT NULL) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT json_array_elements_text(benchprobe._about(id, baseline, 'gate')::json->'findings'))
$$;
COMMENT ON FUNCTION _findings IS 'Internal: the kinds of finding that can fail a CI gate.';

CREATE FUNCTION _next_boot(e experiment) RETURNS TABLE (variant text, boots bigint, wanted integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT next, NULL::bigint, NULL::integer
    FROM json_extract_path_text(benchprobe._about(e.id, NULL, 'json')::json, 'next_variant') AS next WHERE next IS NOT NULL
$$;
COMMENT ON FUNCTION _next_boot IS 'Internal: which variant to boot next.';
