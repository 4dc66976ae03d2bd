-- What the replay $1 has done; no row before its first pass has ended.
WITH round AS (SELECT round, max(round_seconds) AS seconds FROM benchprobe.run WHERE experiment_id = $1 GROUP BY round)
SELECT json_build_object(
    'executions', executions,
    'last_round', (SELECT coalesce(max(round), 0) FROM round),
    'seconds', (SELECT coalesce(sum(seconds), 0) FROM round),
    'cells', ARRAY(SELECT json_build_array(cell, workload, sampled)
                   FROM jsonb_to_recordset(statements) AS s (cell integer, sampled bigint)
                   JOIN benchprobe.cell c USING (cell) WHERE c.experiment_id = $1))
FROM benchprobe.replay WHERE experiment_id = $1
