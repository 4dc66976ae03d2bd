-- What experiment $1 has done; within visit $2, if that is not null.
WITH round AS (
    SELECT cell, round, max(round_seconds) AS seconds, bool_or(visit IS NOT DISTINCT FROM $2::integer) AS counts
    FROM benchprobe.run
    WHERE experiment_id = $1
      AND ($2 IS NULL OR variant = (SELECT variant FROM benchprobe.visit WHERE (experiment_id, visit) = ($1, $2)))
    GROUP BY cell, round)
SELECT json_build_object(
    'seconds', (SELECT coalesce(sum(seconds), 0) FROM round WHERE counts)
               + (SELECT coalesce(sum(seconds), 0) FROM benchprobe.soak WHERE experiment_id = $1 AND $2 IS NULL),
    'soaks', ARRAY(SELECT json_build_array(cell, variant) FROM benchprobe.soak WHERE experiment_id = $1),
    'cells', json_object_agg(c.cell, json_build_object(
        'last_round', (SELECT coalesce(max(round), 0) FROM round r WHERE r.cell = c.cell),
        'rounds', (SELECT count(*) FROM round r WHERE r.cell = c.cell AND counts AND round > 0),
        'method', method,
        'is_profiled', (SELECT count(*) > 1 FROM benchprobe.profile p WHERE (p.experiment_id, p.cell) = ($1, c.cell)),
        'is_explained', EXISTS (SELECT FROM benchprobe.explanation x WHERE (x.experiment_id, x.cell) = ($1, c.cell)))))
FROM benchprobe.cell c WHERE experiment_id = $1
