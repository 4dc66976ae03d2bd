-- Doubts about a measurement, as data. Each message gives the cause and the next step.

CREATE FUNCTION _warnings(id text, baseline text DEFAULT NULL, known comparison[] DEFAULT NULL) RETURNS TABLE (code text, message text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH cell AS (
        SELECT c.*, title FROM benchprobe.cell c JOIN benchprobe._cells(id) USING (cell)
        WHERE experiment_id = id),
    variant AS (SELECT * FROM benchprobe.variant WHERE experiment_id = id),
    comparison AS (SELECT * FROM unnest(benchprobe._compared(id, baseline, known))),
    kernel AS (SELECT * FROM benchprobe._kernels(id)),
    boots AS (SELECT * FROM benchprobe._boots(benchprobe._experiment(id))),
    seen AS (
        SELECT cell, avg((metrics->'client_busy')::float8) AS client_busy,
               sum((metrics#>'{usage,client_cpu_us}')::float8) / nullif(sum((metrics#>'{usage,cpu_us}')::float8), 0)
                   AS client_to_server,
               bool_or(jsonb_path_exists(metrics, '$.waits.keyvalue() ? (@.key == "Timeout:PgSleep")')) AS slept,
               avg((metrics->'steal')::float8) AS steal,
               bool_or((metrics->'wrote_rows')::boolean AND metrics->'checkpoints' = '0') AS unchecked,
               sum((metrics->'records_lost')::bigint) AS records_lost
        FROM benchprobe.run WHERE experiment_id = id AND status = 'ok' GROUP BY cell, variant),
    imported AS (
        SELECT cell, variant, count(DISTINCT metrics->'version') AS versions, max(tps) / min(tps) AS spread,
               min(seconds) AS least_seconds, max(seconds) AS most_seconds,
               min(transactions) AS least_transactions, max(transactions) AS most_transactions
        FROM benchprobe.run WHERE experiment_id = id AND import_key IS NOT NULL AND status = 'ok' GROUP BY cell, variant),
    doubt (code, place, rank) AS (
        SELECT 'client_saturated', title, cell FROM seen JOIN cell USING (cell)
        WHERE client_busy > 0.9 OR (schedule = 'sliced' AND client_to_server > 1)
        UNION SELECT 'sliced_sleep', title, cell FROM seen JOIN cell USING (cell) WHERE slept AND schedule = 'sliced'
        UNION SELECT 'cpu_steal', title, cell FROM seen JOIN cell USING (cell) WHERE steal > 0.05
        UNION SELECT 'no_checkpoint', title, cell FROM seen JOIN cell USING (cell) WHERE unchecked
        UNION SELECT 'rate_not_reached', title, cell FROM benchprobe._behind_rate(id) JOIN cell USING (cell)
        UNION SELECT 'records_lost', title, cell FROM seen JOIN cell USING (cell) WHERE records_lost > 0
        UNION SELECT 'few_cores', title, cell FROM comparison JOIN cell c USING (cell)
              WHERE c.cores < least(c.clients, 8) AND verdict IN ('equivalent', 'inconclusive')
        UNION SELECT 'cpu_disagrees', title, cell FROM comparison JOIN cell USING (cell) WHERE cpu_disagrees
        UNION SELECT 'control_differs', title, cell FROM comparison JOIN cell USING (cell)
              WHERE is_control AND verdict IN ('slower', 'faster')
        UNION SELECT 'unpaired', unit || 's', 0 FROM benchprobe.experiment e
              WHERE e.id = $1 AND unit <> 'round' AND EXISTS (SELECT FROM comparison WHERE rounds > 0)
        UNION SELECT 'mixed_runs', variant || ' in ' || title, cell FROM imported JOIN cell USING (cell)
              WHERE versions > 1 OR (spread > 1.5 AND rate IS NULL)
        -- Runs of a fixed count differ in time, and those of a fixed time in count.
        UNION SELECT 'unequal_runs', title, cell FROM imported JOIN cell USING (cell) GROUP BY cell, title
              HAVING max(most_seconds) > 1.25 * min(least_seconds) AND max(most_transactions) > 1.25 * min(least_transactions)
        UNION SELECT 'baseline_order', names[place], 0
              FROM (SELECT array_agg(name ORDER BY position) AS names FROM variant) n,
                   benchprobe._earliest_name(benchprobe._utf8_json(names)) AS place
              WHERE place > 1 AND coalesce(baseline = names[1], true) AND EXISTS (TABLE imported)
        UNION SELECT 'one_boot', name, position FROM variant JOIN boots ON boots.variant = name WHERE boots = 1
        UNION SELECT 'mixed_kernel', name, position FROM variant JOIN kernel ON kernel.variant = name
              GROUP BY name, position HAVING count(*) > 1
        UNION SELECT 'same_kernel', a.name || ' and ' || b.name, a.position
              FROM variant a JOIN kernel ka ON ka.variant = a.name
                   JOIN kernel kb ON ka.state - 'kernel_command_line' = kb.state - 'kernel_command_line' JOIN variant b ON kb.variant = b.name
              WHERE a.position < b.position AND NOT b.is_control
        UNION SELECT DISTINCT 'mixed_environment', key, 0 FROM benchprobe.visit, jsonb_each(environment)
              WHERE experiment_id = id AND key NOT LIKE 'kernel%' AND key NOT LIKE 'vulnerability %'
              GROUP BY variant, key HAVING count(DISTINCT value) > 1
        UNION SELECT 'extra_boots', name, position FROM variant JOIN boots ON boots.variant = name WHERE boots > wanted
        UNION SELECT 'shared_boot', string_agg(DISTINCT variant, ' and '), min(visit) FROM benchprobe.visit
              WHERE experiment_id = id GROUP BY boot HAVING count(DISTINCT variant) > 1
        UNION SELECT 'assert_build', name, position FROM variant
              WHERE environment->>'debug_assertions' = 'on'
        -- The last -O flag wins, and a build with none is unoptimised.
        UNION SELECT 'unoptimised_build', name, position FROM variant
              WHERE environment->>'cflags' <> ''
                AND coalesce(substring(environment->>'cflags' FROM '.*(?:^| )-O([0-9a-z]*)'), '0') IN ('0', 'g')),
    wording (code, template) AS (VALUES
        ('client_saturated', 'pgbench itself was most of the work or the limit in %s, which shrinks a change in the server. Give it more threads and cores.'),
        ('sliced_sleep', 'Backends slept in %s, and timers do not freeze. Use --schedule blocks.'),
        ('cpu_steal', 'Over 5%% of CPU time went to other virtual machines in %s. Repeat on a quieter host.'),
        ('no_checkpoint', 'Writes ran without a checkpoint in %s, so its cost is not in the result. Lengthen duration, or lower max_wal_size.'),
        ('rate_not_reached', 'A variant fell behind the rate in %s, so its latency grows with the length of a run. Lower the rate, or add clients.'),
        ('records_lost', 'The target''s pool of records was full in %s, so backends are missing. Raise benchprobe.max_records.'),
        ('few_cores', 'Too few cores to show contention between clients in %s. For that, repeat on 8 cores or more.'),
        ('cpu_disagrees', 'Server CPU per transaction disagrees with throughput in %s. The limit may lie outside the server''s CPU.'),
        ('control_differs', 'The baseline differed from itself in %s. Widen the margin, or find a quieter machine.'),
        ('unpaired', 'The variants were measured in separate %s, so drift between them is not in the intervals. Alternating them keeps it small.'),
        ('mixed_runs', 'The runs of %s differ in version, or by half in tps, so they may be of different things. Label them apart; --heading does that within a file.'),
        ('unequal_runs', 'The runs in %s differ in length. One may have been aborted, and caches and checkpoints weigh differently. Compare runs of one length.'),
        ('baseline_order', '%s is named like a baseline, but is not the baseline. If it should be, give --baseline.'),
        ('one_boot', 'Only one boot of %s. All its rounds are one sample, so there can be no verdict. Boot it again.'),
        ('mixed_kernel', 'More than one kernel or mitigation state for %s: the wrong one was booted. Begin again under another name, with the key expect.'),
        ('mixed_environment', 'Between the boots of one variant, this changed: %s. Differs has only its last.'),
        ('extra_boots', 'More boots of %s than were planned. Adding boots until there is a verdict makes a false one likelier.'),
        ('shared_boot', 'No restart came between %s, so they ran on one kernel. If they should differ, begin again under another name.'),
        ('same_kernel', 'The same kernel and mitigation state for %s. If they should differ, the wrong one was booted, or an option did nothing.'),
        ('assert_build', '%s: built with assertions, which distort timing. Rebuild without --enable-cassert.'),
        ('unoptimised_build', '%s: built without optimisation. Rebuild with -O2.'))
    (SELECT code, format(template, benchprobe._list(array_agg(place ORDER BY rank)))
     FROM doubt JOIN wording USING (code) GROUP BY code, template ORDER BY code)
    UNION ALL
    (SELECT code, message FROM benchprobe.notice WHERE experiment_id = id
     GROUP BY code, message ORDER BY min(seq))
$$;
COMMENT ON FUNCTION _warnings IS 'Internal: the view warnings, for one experiment.';

CREATE VIEW warnings AS
SELECT e.name AS experiment, e.id AS experiment_id, e.latest, w.* FROM experiments e, _warnings(e.id) w;
COMMENT ON VIEW warnings IS 'Reasons to doubt an experiment, each with a code.';

-- The words that --fail-on can name. A control counts only when there is nothing else to compare.
CREATE FUNCTION _findings(id text, baseline text DEFAULT NULL, known comparison[] DEFAULT NULL) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH c AS (SELECT * FROM unnest(benchprobe._compared(id, baseline, known)))
    SELECT ARRAY(
        SELECT verdict FROM benchprobe.find_leaks(id, baseline)
        WHERE verdict IN ('inconclusive', 'not_tested') OR change IN ('new', 'worse')
           OR verdict = 'leak' AND (SELECT count(*) = 1 FROM benchprobe.variant WHERE experiment_id = id AND NOT is_control)
        UNION
        -- A leak that cannot be set against the baseline's may be new.
        SELECT 'inconclusive' FROM benchprobe.find_leaks(id, baseline)
        WHERE verdict = 'leak' AND change IS NULL AND variant <> benchprobe._baseline(id, baseline)
        UNION
        SELECT verdict FROM c WHERE verdict IN ('slower', 'inconclusive', 'not_tested')
           AND (NOT is_control OR (SELECT bool_and(is_control) FROM c))
        UNION
        SELECT 'not_tested' FROM benchprobe.run WHERE experiment_id = id AND status <> 'ok' AND source IS NOT NULL
        UNION
        SELECT 'not_tested' FROM benchprobe.cell c WHERE experiment_id = id AND measure = 'throughput'
           AND NOT EXISTS (SELECT FROM benchprobe.run r WHERE (r.experiment_id, r.cell) = (id, c.cell))
        ORDER BY 1)
$$;
COMMENT ON FUNCTION _findings IS 'Internal: the kinds of finding that can fail a CI gate.';
