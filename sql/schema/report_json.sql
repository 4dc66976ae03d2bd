-- The report for programs. docs/formats.md lists the fields; add to them, and never take one away.

CREATE FUNCTION report_json(name text, baseline text DEFAULT NULL) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH e AS MATERIALIZED (
        SELECT x.*, x AS whole, benchprobe._compared(x.id, $2) AS compared FROM benchprobe._experiment($1) x),
    cell AS MATERIALIZED (
        SELECT cell, jsonb_build_object('workload', workload, 'clients', clients, 'threads', threads,
                                        'protocol', protocol, 'scale', scale, 'size', size, 'rate', rate) AS axes
        FROM benchprobe.cell WHERE experiment_id = (SELECT id FROM e)),
    variant AS MATERIALIZED (
        SELECT name AS variant, position, is_control, environment, cost_per_hour
        FROM benchprobe.variant WHERE experiment_id = (SELECT id FROM e)),
    result AS MATERIALIZED (SELECT r.* FROM e, benchprobe._results(e.id) r)
    SELECT jsonb_build_object(
        'format', 1, 'experiment', e.name, 'id', e.id, 'started_at', e.started_at,
        'status', benchprobe._status(whole), 'message', e.message, 'margin', e.margin, 'confidence', e.confidence,
        'command', e.command, 'headline', benchprobe._headline(e.id, $2, compared),
        'findings', benchprobe._findings(e.id, $2, compared), 'unit', e.unit,
        'next_variant', (SELECT variant FROM benchprobe._next_boot(whole)),
        'variants', ARRAY(
            SELECT jsonb_build_object('name', variant, 'is_control', is_control, 'environment', environment,
                                      'cost_per_hour', cost_per_hour)
            FROM variant ORDER BY position),
        'cells', ARRAY(
            SELECT to_jsonb(c) - '{experiment_id,method}'::text[] FROM benchprobe.cell c
            WHERE experiment_id = e.id ORDER BY cell),
        'runs', ARRAY(
            SELECT to_jsonb(r) FROM (
                SELECT cell, workload, clients, threads, protocol, scale, size, rate, r.variant, round, r.status, r.message, tps,
                       transactions, seconds, round_seconds, errors, latency_ms, p50_ms, p95_ms, p99_ms, latency_left_out,
                       source, server_cpu_us, progress_seconds, progress_tps, metrics->'all_transactions' AS all_transactions, boot
                FROM benchprobe.run r JOIN benchprobe.cell USING (experiment_id, cell) JOIN variant USING (variant)
                     LEFT JOIN benchprobe.visit USING (experiment_id, visit)
                WHERE experiment_id = e.id ORDER BY cell, round, position) r),
        'results', ARRAY(
            SELECT axes || to_jsonb(r) FROM result r JOIN cell USING (cell) JOIN variant USING (variant)
            ORDER BY cell, position),
        'probes', ARRAY(
            SELECT axes || to_jsonb(p)
            FROM benchprobe._probe_results(e.id) p JOIN cell USING (cell) JOIN variant USING (variant)
            ORDER BY cell, position, probe, detail),
        'comparisons', ARRAY(SELECT to_jsonb(c) FROM unnest(compared) c),
        'geometric_means', ARRAY(SELECT to_jsonb(g) FROM benchprobe._geometric_means(e.id, $2) g),
        'leaks', ARRAY(SELECT to_jsonb(l) FROM benchprobe.find_leaks(e.id, $2) l),
        'causes', ARRAY(SELECT to_jsonb(c) FROM benchprobe._causes(whole, compared) c),
        'plan_changes', ARRAY(
            SELECT axes || jsonb_build_object('variant', c.variant) || to_jsonb(p)
            FROM unnest(compared) c JOIN cell USING (cell),
                 benchprobe._plan_changes(e.id, c.cell, c.baseline, c.variant) p),
        'statements', ARRAY(
            SELECT axes || to_jsonb(s) - '{experiment,experiment_id,latest}'::text[]
            FROM benchprobe.statements s JOIN cell USING (cell) JOIN variant USING (variant)
            WHERE experiment_id = e.id ORDER BY cell, position, statement),
        'differences', ARRAY(SELECT to_jsonb(d) FROM benchprobe._differences(e.id) d),
        'steps', ARRAY(SELECT to_jsonb(s) FROM benchprobe.find_steps(e.id) s),
        'warnings', ARRAY(SELECT to_jsonb(w) FROM benchprobe._warnings(e.id, $2, compared) w))
    FROM e
$$;
COMMENT ON FUNCTION report_json IS 'An experiment''s report, for programs.';
