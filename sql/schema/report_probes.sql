-- report(): this database's own probes.

CREATE FUNCTION report() RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    probes benchprobe.summary[] := ARRAY(SELECT s FROM benchprobe.summary s ORDER BY probe, detail);
    labels text[];
BEGIN
    IF probes = '{}' THEN
        RETURN QUERY VALUES
            ('No probe has run in this database. Try:'),
            ('  SELECT benchprobe.empty(100000);'),
            ('  CALL benchprobe.run(''txid'', 10000);'),
            ('  SELECT benchprobe.jit(1000);'),
            ('  SELECT benchprobe.statement(''SELECT 1'', 100000);'),
            ('and then SELECT benchprobe.report(); again.');
    ELSE
        -- A detail is too long for a column, so it goes under the tables.
        labels := ARRAY(
            SELECT probe || CASE WHEN count(*) OVER same > 1
                                 THEN ' ' || row_number() OVER (same ORDER BY ordinality) ELSE '' END
            FROM unnest(probes) WITH ORDINALITY WINDOW same AS (PARTITION BY probe)
            ORDER BY ordinality);
        RETURN NEXT 'Time of one iteration, inside the server';
        RETURN QUERY SELECT benchprobe._table(
            '{probe,iterations,mean,p50,p95,p99,max}', 'lrrrrrr',
            array_agg(ARRAY[labels[ordinality], benchprobe._count(iterations),
                            benchprobe._duration(mean_us), benchprobe._duration(p50_us),
                            benchprobe._duration(p95_us), benchprobe._duration(p99_us),
                            benchprobe._duration(max_us)] ORDER BY ordinality))
            FROM unnest(probes) WITH ORDINALITY;
        RETURN QUERY VALUES (''), ('Peak memory of a backend (RSS includes shared buffers)');
        RETURN QUERY SELECT benchprobe._table(
            '{probe,backends,private,contexts,RSS}', 'lrrrr',
            array_agg(ARRAY[labels[ordinality], benchprobe._count(backends),
                            benchprobe._bytes(private_bytes), benchprobe._bytes(context_bytes),
                            benchprobe._bytes(rss_bytes)] ORDER BY ordinality))
            FROM unnest(probes) WITH ORDINALITY;
        RETURN NEXT '';
        -- Of each probe's backends, one that leaks, or else the one that ran longest.
        RETURN QUERY SELECT benchprobe._note('Memory', labels[ordinality] || ': ' || benchprobe._describe_leak(leak))
            FROM (SELECT DISTINCT ON (ordinality) ordinality, leak
                  FROM unnest(probes) WITH ORDINALITY p
                       JOIN benchprobe._own_leaks() l ON ((leak).workload, l.detail) = (p.probe, p.detail)
                  ORDER BY ordinality, (leak).verdict = 'leak' DESC, (leak).iterations DESC) worst;
        RETURN QUERY SELECT benchprobe._note('Detail', labels[ordinality] || ': ' || detail)
            FROM unnest(probes) WITH ORDINALITY WHERE detail <> '';
    END IF;
    RETURN QUERY SELECT benchprobe._note('Warning', format(
            'The pool of records was full: %s evicted before a flush and %s never made. '
            'Call benchprobe.flush() more often, or raise benchprobe.max_records and restart.',
            evicted, dropped))
        FROM benchprobe.losses WHERE evicted + dropped > 0;
END $$;
COMMENT ON FUNCTION report() IS 'This database''s own probe results, as text.';
