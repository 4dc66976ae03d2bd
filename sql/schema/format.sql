-- Numbers and tables as the reports print them. Nothing here depends on the locale.

CREATE FUNCTION _number(value float8) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN abs(value) >= 99.95 OR value = 0 THEN to_char(value, 'FM999,999,999,999,999,990')
                WHEN abs(value) >= 9.995 THEN to_char(value, 'FM90.0')
                WHEN abs(value) >= 0.9995 THEN to_char(value, 'FM0.00')
                ELSE to_char(value, 'FM0.000') END
$$;
COMMENT ON FUNCTION _number IS 'Internal: a measurement with three digits or more.';

CREATE FUNCTION _count(value float8, noun text DEFAULT NULL) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_char(value, 'FM999,999,999,999,999,990')
           || coalesce(' ' || noun || CASE WHEN value = 1 THEN '' ELSE 's' END, '')
$$;
COMMENT ON FUNCTION _count IS 'Internal: a whole number, with its noun if one is given.';

-- Prints a value in the largest of `units` that it reaches; `sizes` ascend.
CREATE FUNCTION _scaled(value float8, sizes float8[], units text[]) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN i = 1 THEN benchprobe._count(value / sizes[i])
                ELSE benchprobe._number(value / sizes[i]) END || ' ' || units[i]
    FROM greatest(width_bucket(abs(value), sizes), 1) AS i
$$;
COMMENT ON FUNCTION _scaled IS 'Internal: a quantity with a fitting unit.';

CREATE FUNCTION _duration(us float8) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN us = 0 THEN '0'
                WHEN us >= 7200e6 THEN benchprobe._count(us / 3600e6) || ' h'
                WHEN us >= 120e6 THEN benchprobe._count(us / 60e6) || ' min'
                ELSE benchprobe._scaled(us, '{0.001,1,1e3,1e6}', '{ns,us,ms,s}') END
$$;
COMMENT ON FUNCTION _duration IS 'Internal: a time, given in microseconds.';

CREATE FUNCTION _bytes(bytes float8) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._scaled(bytes, '{1,1024,1048576,1073741824}', '{B,kB,MB,GB}')
$$;
COMMENT ON FUNCTION _bytes IS 'Internal: a size, in PostgreSQL''s units of 1024.';

-- Users' text on one line, unable to steer a terminal or to become markup.
CREATE FUNCTION _plain(value text, markdown boolean) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN markdown THEN regexp_replace(line, E'([][\\\\`*_<>|&~$@#!])', E'\\\\\\1', 'g')
                ELSE line END
    FROM regexp_replace(value, '[[:cntrl:]]+', ' ', 'g') AS line
$$;
COMMENT ON FUNCTION _plain IS 'Internal: text made safe for one line of a report.';

-- `align` has an l or an r for each column. A table without rows prints nothing.
CREATE FUNCTION _table(header text[], align text, body text[][], markdown boolean DEFAULT false)
RETURNS SETOF text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH cell AS (
        SELECT (n - 1) / length(align) AS line, (n - 1)::integer % length(align) + 1 AS col,
               benchprobe._plain(coalesce(value, '-'), markdown) AS value
        FROM unnest(header || body) WITH ORDINALITY AS c (value, n)),
    sized AS (
        SELECT *, max(length(value)) OVER (PARTITION BY col) AS width,
               substr(align, col, 1) = 'r' AS to_right
        FROM cell),
    padded AS (
        SELECT line::float8, col,
               CASE WHEN to_right THEN lpad(value, width) ELSE rpad(value, width) END AS value
        FROM sized
        UNION ALL
        SELECT 0.5, col, repeat('-', greatest(width - 1, 2)) || CASE WHEN to_right THEN ':' ELSE '-' END
        FROM sized WHERE line = 0 AND markdown)
    SELECT CASE WHEN markdown THEN '| ' || string_agg(value, ' | ' ORDER BY col) || ' |'
                ELSE rtrim(string_agg(value, '  ' ORDER BY col)) END
    FROM padded GROUP BY line ORDER BY line
$$;
COMMENT ON FUNCTION _table IS 'Internal: rows as aligned text or as a Markdown table.';

-- Breaks text at spaces into lines of 72 columns; those after the first are indented as far as `lead`.
CREATE FUNCTION _wrap(lead text, body text) RETURNS SETOF text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT rpad(CASE WHEN n = 1 THEN lead ELSE '' END, length(lead)) || rtrim(line[1])
    FROM regexp_matches(benchprobe._plain(body, false),
                        format('([^ ].{0,%s}|[^ ]+)(?: |$)', 71 - length(lead)), 'g')
         WITH ORDINALITY AS wrapped (line, n)
$$;
COMMENT ON FUNCTION _wrap IS 'Internal: a paragraph with a hanging indent.';

CREATE FUNCTION _note(label text, body text, markdown boolean DEFAULT false) RETURNS SETOF text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT '- **' || label || '** ' || benchprobe._plain(body, true) WHERE markdown
    UNION ALL
    SELECT benchprobe._wrap(rpad(label, 9), body) WHERE NOT markdown
$$;
COMMENT ON FUNCTION _note IS 'Internal: a labelled paragraph of a report.';

CREATE FUNCTION _heading(headline text, markdown boolean) RETURNS SETOF text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT '## ' || benchprobe._plain(headline, true) WHERE markdown
    UNION ALL
    SELECT benchprobe._wrap(word || '  ', substr(headline, length(word) + 3))
    FROM split_part(headline, ' ', 1) AS word WHERE NOT markdown
$$;
COMMENT ON FUNCTION _heading IS 'Internal: the first lines of a report.';

CREATE FUNCTION _section(title text, lines text[], markdown boolean) RETURNS SETOF text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(ARRAY[''] || CASE WHEN title IS NULL THEN '{}'
                                    WHEN markdown THEN ARRAY['### ' || benchprobe._plain(title, true), '']
                                    ELSE ARRAY(SELECT benchprobe._wrap('', title)) END || lines)
    WHERE lines <> '{}'
$$;
COMMENT ON FUNCTION _section IS 'Internal: lines under a title, or nothing if there are none.';

-- As text it is folded with backslashes between words, so that it can be pasted into a shell.
CREATE FUNCTION _command(label text, command text, markdown boolean) RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    line text := rpad(label, 8);
    word text;
BEGIN
    command := benchprobe._plain(command, false);
    IF markdown THEN
        RETURN QUERY VALUES (''), (label || ':'), (''), ('    ' || command);
        RETURN;
    END IF;
    FOR word IN SELECT (regexp_matches(command, $w$(?:[^ '"]|'[^']*'|"(?:[^"\\]|\\.)*")+$w$, 'g'))[1] LOOP
        IF length(line) > 10 AND length(line) + length(word) > 69 THEN
            RETURN NEXT line || E' \\';
            line := repeat(' ', 10);
        END IF;
        line := line || ' ' || word;
    END LOOP;
    RETURN NEXT line;
END $$;
COMMENT ON FUNCTION _command IS 'Internal: a shell command in a report.';

CREATE FUNCTION _percent(share float8) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT trim_scale(round(share::numeric * 100, 3)) || '%'
$$;
COMMENT ON FUNCTION _percent IS 'Internal: a margin or a confidence, such as 2%.';

-- Percent for changes that are easy to read so, and a factor for the others.
CREATE FUNCTION _change(ratio float8, low float8, high float8) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT shown[1] || CASE WHEN factor THEN 'x ' ELSE '% ' END
           || coalesce('[' || shown[2] || ',' || shown[3] || ']', '[unbounded]')
    FROM (SELECT ratio >= 2 OR ratio < 0.1 AS factor) f,
         LATERAL (SELECT array_agg(CASE WHEN factor THEN replace(benchprobe._number(x), ',', '')
                                        WHEN n > 1 AND high - low > 0.2 THEN to_char((x - 1) * 100, 'FMS999999999999990')
                                        ELSE to_char((x - 1) * 100, 'FMS999999999999990.0') END ORDER BY n)
                  FROM unnest(ARRAY[ratio, low, high]) WITH ORDINALITY AS u (x, n)) s (shown)
$$;
COMMENT ON FUNCTION _change IS 'Internal: a ratio with its interval.';

CREATE FUNCTION _list(items text[], most integer DEFAULT 4) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_to_string(items[:most], ', ')
           || CASE WHEN cardinality(items) > most
                   THEN format(' and %s more', cardinality(items) - most) ELSE '' END
$$;
COMMENT ON FUNCTION _list IS 'Internal: the first few items, and how many are left.';
