-- The report as one offline page. Its tables are those of the Markdown report, converted.

CREATE FUNCTION _html(value text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT replace(replace(replace(replace(regexp_replace(value, E'[\\x01-\\x08\\x0b-\\x1f]', ' ', 'g'),
                   '&', '&amp;'), '<', '&lt;'), '>', '&gt;'), '"', '&quot;')
$$;
COMMENT ON FUNCTION _html IS 'Internal: text that stays text in HTML.';

-- Only of what _section() and _table() write, in which a backslash guards each sign of the user's.
CREATE FUNCTION _markdown_to_html(lines text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unguard constant text := E'\\\\(.)';
    html    text[];
    aligns  text[];
    line    text;
    tag     text;
BEGIN
    FOR n IN 1..cardinality(lines) LOOP
        line := lines[n];
        IF line NOT LIKE '| %' THEN
            html := html || CASE WHEN line LIKE '### %' THEN format('<h3>%s</h3>', benchprobe._html(regexp_replace(substr(line, 5), unguard, E'\\1', 'g')))
                                 WHEN line <> '' THEN format('<p>%s</p>', benchprobe._html(line)) END;
        ELSIF coalesce(lines[n - 1], '') NOT LIKE '| %' OR coalesce(lines[n - 2], '') LIKE '| %' THEN
            tag := CASE WHEN lines[n - 1] LIKE '| %' THEN 'td' ELSE 'th' END;
            IF tag = 'th' THEN
                aligns := string_to_array(btrim(lines[n + 1], '| '), ' | ');
            END IF;
            html := html || concat(CASE tag WHEN 'th' THEN '<table>' END, '<tr>', (
                SELECT string_agg(format('<%s%s>%s', tag, CASE WHEN cell ~ '^SLOWER|% S$' THEN ' class="r slower"'
                                                               WHEN cell ~ '^FASTER|% F$' THEN ' class="r faster"'
                                                               WHEN aligns[place] LIKE '%:' THEN ' class=r' END,
                                         benchprobe._html(regexp_replace(cell, unguard, E'\\1', 'g'))), '' ORDER BY place)
                FROM unnest(string_to_array(substr(line, 3, length(line) - 4), ' | ')) WITH ORDINALITY AS c (padded, place),
                     btrim(padded) AS cell),
                CASE WHEN coalesce(lines[n + 1], '') NOT LIKE '| %' THEN '</table>' END);
        END IF;
    END LOOP;
    RETURN coalesce(array_to_string(html, E'\n'), '');
END $$;
COMMENT ON FUNCTION _markdown_to_html IS 'Internal: a report''s headings and tables as HTML.';

CREATE FUNCTION _html_table(header text[], align text, body text[][]) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp
AS 'SELECT benchprobe._markdown_to_html(ARRAY(SELECT benchprobe._table(header, align, body, true)))';
COMMENT ON FUNCTION _html_table IS 'Internal: rows as an HTML table.';

CREATE FUNCTION _html_charts(e experiment, base text, variants bigint) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kinds text[] := CASE WHEN variants > 2 THEN '{relative,forest}'::text[] ELSE '{forest}' END || '{memory,causes,clients,latency,timeline}';
    hint  text;
BEGIN
    IF to_regprocedure('benchprobe.plot(text, text, text)') IS NULL THEN
        RETURN '<p>Charts need PL/Python and matplotlib where the store runs (on Debian: <code>apt install postgresql-plpython3-'
            || current_setting('server_version_num')::integer / 10000 || ' python3-matplotlib</code>), and in a shared store '
            || '<code>CREATE EXTENSION benchprobe_plot CASCADE</code>.</p>';
    END IF;
    RETURN (SELECT string_agg('<figure>' || benchprobe.plot(e.id, kind, base) || '</figure>', E'\n' ORDER BY n)
            FROM unnest(kinds) WITH ORDINALITY AS k (kind, n));
EXCEPTION WHEN feature_not_supported OR external_routine_exception OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN format('<p>There are no charts: %s. %s</p>', benchprobe._html(SQLERRM), benchprobe._html(hint));
END $$;
COMMENT ON FUNCTION _html_charts IS 'Internal: the charts that an experiment has data for, or why there are none.';

CREATE FUNCTION _html_appendix(e experiment, compared comparison[]) RETURNS TABLE (title text, html text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT 'Script ' || key, '<pre>' || benchprobe._html(value) || '</pre>' FROM jsonb_each_text(e.plan->'scripts')
    UNION ALL
    SELECT 'The plan', '<pre>' || benchprobe._html(jsonb_pretty(jsonb_strip_nulls(e.plan - 'scripts'))) || '</pre>' WHERE e.plan <> '{}'
    UNION ALL
    SELECT 'Each comparison' || CASE WHEN max(total) > count(*) THEN format(' (the first %s of %s)', count(*), max(total)) ELSE '' END,
           benchprobe._html_table('{cell,variant,change,samples,verdict}', 'llrrl', array_agg(line))
    FROM (SELECT count(*) OVER () AS total, ARRAY[title, variant, benchprobe._change(ratio, low, high), rounds::text, verdict] AS line
          FROM unnest(compared) JOIN benchprobe._cells(e.id) USING (cell) ORDER BY cell, variant LIMIT 1000) c
    UNION ALL
    SELECT 'Each run' || CASE WHEN max(total) > count(*) THEN format(' (the first %s of %s; --format json has all)', count(*), max(total)) ELSE '' END,
           benchprobe._html_table('{cell,variant,round,tps,mean ms,p99 ms,status}', 'llrrrrl', array_agg(
               ARRAY[title, variant, round::text, benchprobe._number(tps), benchprobe._number(latency_ms), benchprobe._number(p99_ms), status]
               ORDER BY cell, variant, round))
    FROM (SELECT count(*) OVER () AS total, cell, variant, round, tps, latency_ms, p99_ms, status
          FROM benchprobe.run WHERE experiment_id = e.id ORDER BY cell, variant, round LIMIT 1000) r
         JOIN benchprobe._cells(e.id) USING (cell)
$$;
COMMENT ON FUNCTION _html_appendix IS 'Internal: the scripts and raw numbers of a page.';

CREATE FUNCTION report_html(name text, baseline text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    style constant text := $css$
        body { font: 15px/1.4 system-ui, sans-serif; max-width: 62rem; margin: 1rem auto; padding: 0 1rem; color: #111; background: #fff }
        h1 { font-size: 1.4rem; border-left: .5rem solid #767676; padding-left: .6rem; margin-bottom: .3rem }
        h1.FAIL, h1.ERROR { border-color: #d55e00 } h1.PASS { border-color: #0072b2 }
        h2 { font-size: 1.1rem; margin: 1.1rem 0 .3rem; border-bottom: 1px solid #ccc } h3 { font-size: .95rem; margin: .8rem 0 .2rem }
        p, dl { margin: .3rem 0 } dl { display: grid; grid-template-columns: 5.5rem 1fr; gap: .15rem .5rem } dt { font-weight: 600 }
        h1, dd, summary { overflow-wrap: anywhere } dd { margin: 0 } pre { white-space: pre-wrap; background: #f4f4f4; padding: .5rem }
        table { border-collapse: collapse; font-size: .85rem; margin: .4rem 0; font-variant-numeric: tabular-nums }
        th, td { padding: .1rem .45rem; text-align: left; border-bottom: 1px solid #ddd } .r { text-align: right } td:not(:last-child), td.r { white-space: nowrap }
        .slower { background: #fbe0cc; font-weight: 600 } .faster { background: #d3e8f6; font-weight: 600 }
        figure { margin: .8rem 0; break-inside: avoid } svg { width: 100%; height: auto } tr { break-inside: avoid } h2, h3 { break-after: avoid }
        .tables { overflow-x: auto } summary { cursor: pointer; margin: .3rem 0 }
        @media print { body { margin: 0; font-size: 11px } table { font-size: .9em } }$css$;
    e        benchprobe.experiment := benchprobe._experiment(name);
    base     text := benchprobe._baseline(e.id, baseline);
    compared benchprobe.comparison[] := benchprobe._compared(e.id, base);
    headline text := benchprobe._headline(e.id, base, compared);
    lines    text[] := ARRAY(SELECT benchprobe._report_tables(e, base, true, compared));
    tables   text := '<div class=tables>' || benchprobe._markdown_to_html(lines) || '</div>';
    -- A long table would push the limits off the first screen.
    is_short boolean := cardinality(lines) <= 10;
    notes    jsonb;
BEGIN
    SELECT jsonb_object_agg(part, list) INTO notes FROM (
        SELECT part, string_agg(format('<dt>%s<dd>%s', label, benchprobe._html(benchprobe._plain(body, false))), E'\n' ORDER BY n) AS list
        FROM (SELECT *, CASE WHEN label IN ('Differs', 'Unseen', 'Server') THEN 'differences'
                             WHEN label IN ('Warning', 'Untested', 'Needs', 'Next', 'Method') THEN 'limits'
                             WHEN label IN ('Error', 'Overall', 'Step', 'History', 'Why', 'Memory')
                              AND row_number() OVER (PARTITION BY label ORDER BY n) <= 3 THEN 'findings'
                             ELSE 'more' END AS part
              FROM benchprobe._notes(e, base, compared) WITH ORDINALITY AS x (label, body, n)) placed
        GROUP BY part) lists;
    RETURN concat_ws(E'\n',
        '<!DOCTYPE html><html lang=en><head><meta charset=utf-8><meta name=viewport content="width=device-width">',
        $h$<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">$h$,
        format('<title>%s</title><style>%s</style></head><body>', benchprobe._html(e.name), regexp_replace(style, E'\n +', E'\n', 'g')),
        format('<h1 class=%s>%s</h1>', split_part(headline, ' ', 1), benchprobe._html(headline)),
        format('<p>%s, %s UTC. Margin %s, confidence %s.</p>', benchprobe._html(e.name), to_char(e.started_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI'),
               benchprobe._percent(e.margin), benchprobe._percent(e.confidence)),
        CASE WHEN is_short THEN tables END,
        '<dl>' || (notes->>'findings') || '</dl>',
        '<h2>Limits</h2><dl>' || (notes->>'limits') || '</dl>',
        '<h2>Charts</h2>' || benchprobe._html_charts(e, base, (SELECT count(*) FROM benchprobe.variant WHERE experiment_id = e.id)),
        CASE WHEN NOT is_short THEN '<h2>Tables</h2>' || tables END,
        '<h2>More findings</h2><dl>' || (notes->>'more') || '</dl>',
        '<h2>Differences</h2><dl>' || (notes->>'differences') || '</dl>',
        '<h2>To check or repeat it</h2>', '<pre>' || benchprobe._html(e.command) || '</pre>',
        (SELECT string_agg(format('<details><summary>%s</summary>%s</details>', benchprobe._html(title), html), E'\n')
         FROM benchprobe._html_appendix(e, compared) WHERE html IS NOT NULL),
        '</body></html>');
END $$;
COMMENT ON FUNCTION report_html IS 'An experiment''s report, as one offline page with its charts.';
