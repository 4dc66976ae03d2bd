CREATE EXTENSION benchprobe;
\c

-- Within one transaction txid does next to nothing, so its whole loop bounds the cost of recording.
SELECT benchprobe.txid(1000), benchprobe.empty(1000) \g /dev/null
CREATE FUNCTION pg_temp.ns_each(n bigint) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz := clock_timestamp();
BEGIN
    PERFORM benchprobe.txid(n);
    RETURN extract(epoch FROM clock_timestamp() - start) * 1e9 / n;
END $$;
SELECT format('recording: at most %s ns an iteration (median of 5; worst %s)',
              round(percentile_disc(0.5) WITHIN GROUP (ORDER BY ns)), round(max(ns)))
FROM (SELECT pg_temp.ns_each(10000000) AS ns FROM generate_series(1, 5)) tries;

\c
SELECT benchprobe.sample() \g /dev/null
SELECT (benchprobe.sample()).rss_anon_bytes AS before \gset
SELECT benchprobe.empty(10000000), benchprobe.statement('SELECT 1', 10000000) \g /dev/null
SELECT format('10 million iterations each of empty and statement: the backend grew by %s kB',
              ((benchprobe.sample()).rss_anon_bytes - :before) / 1024);
