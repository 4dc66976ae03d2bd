-- The labelled paragraphs under a report's tables.

CREATE FUNCTION _cause_notes(e experiment, base text, compared comparison[]) RETURNS TABLE (label text, body text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH cause AS MATERIALIZED (
        SELECT c.*, CASE WHEN (SELECT count(*) > 2 FROM benchprobe.variant WHERE experiment_id = e.id AND NOT is_control)
                         THEN variant || ' in ' ELSE '' END || title AS place
        FROM benchprobe._causes(e, compared) c JOIN benchprobe._cells(e.id) USING (cell)),
    note AS (
        SELECT cell, variant, 1 AS part, 'Why' AS label, place, detail AS body FROM cause WHERE rank = 1
        UNION ALL
        SELECT cell, variant, 2, 'Split', place,
               CASE WHEN sum(change_us) > 0 THEN '+' ELSE '' END || benchprobe._duration(sum(change_us)) || ' a transaction: '
               || string_agg(replace(cause, '_', ' ') || ' ' || (100 * share)::bigint || '%', ', ' ORDER BY cause = 'remainder', rank)
                  FILTER (WHERE abs(share) >= 0.05 OR cause = 'remainder')
               || CASE WHEN min(share) < -0.5 THEN '. Large parts cancel, so noise may have made them.' ELSE '' END
        FROM cause WHERE abs(share) < 1e6 GROUP BY cell, variant, place
        UNION ALL
        SELECT cell, variant, 3, 'Plan', place, format('%s: was %s; is now %s', statement, before, after)
        FROM cause, LATERAL (SELECT * FROM benchprobe._plan_changes(e.id, cell, base, variant) LIMIT 3) p WHERE rank = 1)
    SELECT label, CASE WHEN part = 1 OR (SELECT count(*) > 1 FROM cause WHERE rank = 1) THEN place || ': ' ELSE '' END || body
    FROM note WHERE body IS NOT NULL ORDER BY cell, variant, part
$$;
COMMENT ON FUNCTION _cause_notes IS 'Internal: why each slower or faster cell is so.';

CREATE FUNCTION _leak_notes(e experiment, base text) RETURNS TABLE (label text, body text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT 'Memory', format('%s on %s: %s', c.label, (l).variant, benchprobe._describe_leak(l))
    FROM (SELECT l, row_number() OVER () AS n FROM benchprobe.find_leaks(e.id, base) l) found
         JOIN benchprobe._cells(e.id) c ON c.cell = (l).cell
    ORDER BY n
$$;
COMMENT ON FUNCTION _leak_notes IS 'Internal: each soak''s verdict in words.';

CREATE FUNCTION _notes(e experiment, base text, compared comparison[]) RETURNS TABLE (label text, body text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    several boolean := (SELECT count(DISTINCT variant) > 1 FROM unnest(compared));
BEGIN
    RETURN QUERY SELECT 'Error', e.message WHERE e.message IS NOT NULL;
    RETURN QUERY SELECT 'Error', format('%s in %s: %s', variant,
                                        benchprobe._list(array_agg(title ORDER BY cell)), message)
        FROM benchprobe._results(e.id) JOIN benchprobe._cells(e.id) USING (cell)
        WHERE failed > 0 AND EXISTS (SELECT FROM benchprobe.run r WHERE experiment_id = e.id AND r.status <> 'ok')
        GROUP BY variant, message ORDER BY min(cell), variant LIMIT 10;
    RETURN QUERY SELECT 'Overall', concat(CASE WHEN several THEN variant || ': ' END, benchprobe._change(ratio, low, high),
            ', the geometric mean of ', queries, CASE queries WHEN 1 THEN ' query' ELSE ' queries' END,
            '; ' || nullif(left_out, 0) || ' left out', '. This is no official TPC result.')
        FROM benchprobe._geometric_means(e.id, base) WHERE queries > 0;
    RETURN QUERY SELECT * FROM benchprobe._step_notes(e);
    RETURN QUERY SELECT * FROM benchprobe._cause_notes(e, base, compared);
    RETURN QUERY SELECT * FROM benchprobe._leak_notes(e, base);
    RETURN QUERY SELECT 'Untested', benchprobe._list(array_agg(title ORDER BY cell)) || ': '
                                    || coalesce(skipped, 'no round was run')
        FROM benchprobe.cell c JOIN benchprobe._cells(e.id) USING (cell)
        WHERE experiment_id = e.id AND measure = 'throughput' AND e.status <> 'failed'
          AND NOT EXISTS (SELECT FROM benchprobe.run r WHERE (r.experiment_id, r.cell) = (e.id, c.cell))
          AND (skipped IS NOT NULL OR NOT EXISTS (SELECT FROM unnest(compared) x WHERE x.cell = c.cell AND reason <> 'no round was run'))
        GROUP BY skipped ORDER BY min(cell);
    RETURN QUERY SELECT 'Untested', benchprobe._list(array_agg(DISTINCT title)) || ': ' || reason
        FROM unnest(compared) JOIN benchprobe._cells(e.id) USING (cell)
        WHERE verdict = 'not_tested' AND reason NOT LIKE '% failed' AND reason <> 'no round was run'
          AND cell NOT IN (SELECT cell FROM benchprobe.cell WHERE experiment_id = e.id AND skipped IS NOT NULL)
        GROUP BY reason ORDER BY reason LIMIT 12;
    RETURN QUERY SELECT 'Needs', string_agg(
            CASE WHEN several THEN variant || ' in ' ELSE '' END || title || ': ' || coalesce(
                reason, 'about ' || benchprobe._duration(seconds_needed * 1e6) || ' in all',
                CASE WHEN rounds < 2 THEN 'more rounds' ELSE 'another margin' END), '; ' ORDER BY ordinality)
        FROM unnest(compared) WITH ORDINALITY JOIN benchprobe._cells(e.id) USING (cell)
        WHERE verdict = 'inconclusive' AND e.unit = 'round' AND ordinality IN (
            SELECT ordinality FROM unnest(compared) WITH ORDINALITY WHERE verdict = 'inconclusive' LIMIT 12)
        HAVING count(*) > 0;
    RETURN QUERY SELECT 'Needs', format('more %ss, for %s', e.unit, benchprobe._count(count(*), 'inconclusive comparison'))
        FROM unnest(compared) WHERE verdict = 'inconclusive' AND e.unit <> 'round' HAVING count(*) > 0;
    RETURN QUERY SELECT 'Next', format('boot %s, which has had %s of %s boots; then run with --only %1$s', variant, boots, wanted)
        FROM benchprobe._next_boot(e) WHERE e.status = 'done';
    RETURN QUERY SELECT 'Method', 'Whole runs, and the boot is the unit of evidence. Boots: '
            || string_agg(format('%s %s (%s)', name, boots, benchprobe._count(runs, 'run')), ', ' ORDER BY position) || '.'
        FROM benchprobe._boots(e) b JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (e.id, b.variant),
             LATERAL (SELECT count(*) AS runs FROM benchprobe.run WHERE (experiment_id, variant) = (e.id, name)) r
        HAVING count(*) > 0;
    RETURN QUERY SELECT 'Method', format('%s, %s for each variant in a cell. Nothing is known of their machines.',
            benchprobe._count(sum(runs), 'imported run'), concat(nullif(min(runs), max(runs)) || '-', max(runs)))
        FROM (SELECT count(*) AS runs FROM benchprobe.run WHERE experiment_id = e.id AND e.unit = 'run' GROUP BY cell, variant) r
        HAVING count(*) > 0;
    RETURN QUERY SELECT 'Load', 'from ' || benchprobe._list(ARRAY(SELECT jsonb_array_elements_text(e.plan->'load_hosts')))
        WHERE e.plan ? 'load_hosts';
    RETURN QUERY SELECT 'Writes', title || ': ' || string_agg(
            concat(variant, ' ', benchprobe._count(checkpoints, 'checkpoint'), ' in ', benchprobe._duration(writing_seconds * 1e6),
                   ', one every ' || benchprobe._number(checkpoint_minutes) || ' min'), '; ' ORDER BY position)
        FROM benchprobe._results(e.id) r JOIN benchprobe._cells(e.id) USING (cell)
             JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (e.id, r.variant)
        WHERE writing_seconds > 0 AND EXISTS (SELECT FROM benchprobe.run WHERE experiment_id = e.id AND metrics->'checkpoints' > '0')
        GROUP BY cell, title HAVING sum(checkpoints) > 0 ORDER BY cell;
    RETURN QUERY SELECT 'Sizes', string_agg(DISTINCT format('%s is scale %s', size, scale), ', ')
        FROM benchprobe.cell WHERE experiment_id = e.id AND size IS NOT NULL AND scale IS NOT NULL HAVING count(*) > 0;
    RETURN QUERY SELECT 'Method', concat(
            CASE WHEN count(*) < sum(count(*)) OVER ()
                 THEN benchprobe._list(array_agg(title ORDER BY cell)) || ': ' END,
            nullif(min(rounds), max(rounds)) || '-',
            benchprobe._count(max(rounds), CASE WHEN compared = '{}' THEN 'round' ELSE 'paired round' END),
            CASE schedule WHEN 'sliced' THEN format(' in %s ms slices', slice_ms) ELSE ' of whole runs' END,
            ' on ' || concat(nullif(min(cores), max(cores)) || '-') || benchprobe._count(max(cores), 'core'),
            ' (' || schedule_reason || ')', '.',
            CASE schedule WHEN 'sliced' THEN ' Sliced tps is for comparing; it is not capacity.' END)
        FROM benchprobe.cell c JOIN benchprobe._cells(e.id) USING (cell)
             JOIN (SELECT cell, count(DISTINCT round) AS rounds FROM benchprobe.run
                   WHERE experiment_id = e.id AND status = 'ok' GROUP BY cell) done USING (cell)
        WHERE experiment_id = e.id AND e.unit = 'round' GROUP BY schedule, schedule_reason, slice_ms ORDER BY min(cell);
    RETURN QUERY SELECT 'Server', 'PostgreSQL ' || (environment->>'version')
        FROM benchprobe.variant WHERE experiment_id = e.id AND name = base AND environment->>'version' <> ''
         AND NOT EXISTS (SELECT FROM benchprobe._differences(e.id) d WHERE d.name = 'version');
    RETURN QUERY SELECT 'Differs', d.name || ': ' || CASE
            WHEN length(string_agg(shown, '')) > 400 THEN 'see --format json'
            ELSE string_agg(shown, ' vs ' ORDER BY v.name <> base, position) END
        FROM benchprobe._differences(e.id) WITH ORDINALITY d, jsonb_each_text("values") j
             JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (e.id, j.key),
             -- Of long values, only the parts that not all have.
             LATERAL (SELECT CASE WHEN j.value IS NULL OR max(length(o.value)) <= 40 THEN j.value ELSE
                 (SELECT coalesce(string_agg(part, ' ' ORDER BY n), '')
                  FROM regexp_split_to_table(j.value, CASE WHEN j.value LIKE '%; %' THEN '; ' ELSE ' ' END) WITH ORDINALITY AS p (part, n)
                  WHERE EXISTS (SELECT FROM jsonb_each_text("values") x WHERE strpos(x.value, part) = 0)) END AS own
                      FROM jsonb_each_text("values") o) s,
             coalesce(nullif(own, ''), CASE WHEN own = '' THEN 'none' END, 'unknown') AS shown
        WHERE NOT is_control AND (SELECT count(DISTINCT value) > 1 FROM jsonb_each_text("values"))
        GROUP BY d.ordinality, d.name ORDER BY d.ordinality;
    RETURN QUERY SELECT 'Differs', 'nothing that could be seen'
        WHERE NOT FOUND AND (SELECT count(*) > 1 FROM benchprobe.variant WHERE experiment_id = e.id AND (e.unit = 'round' OR environment <> '{}'));
    RETURN QUERY SELECT 'Unseen', format('of %s: %s', benchprobe._list(array_agg(name ORDER BY position)), unseen)
        FROM (SELECT name, position, string_agg(key, ', ' ORDER BY key) AS unseen
              FROM benchprobe.variant, jsonb_each_text(environment)
              WHERE experiment_id = e.id AND value IS NULL GROUP BY name, position) u
        GROUP BY unseen ORDER BY min(position);
    RETURN QUERY SELECT 'Warning', message FROM benchprobe._warnings(e.id, base, compared);
END $$;
COMMENT ON FUNCTION _notes IS 'Internal: the labelled paragraphs of a report.';
