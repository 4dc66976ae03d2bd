-- The longest record that the extension has of one backend, which began after this connection did.
SELECT json_build_object(
    'probe', t.probe, 'iterations', t.iterations,
    'positions', array_agg(iteration ORDER BY iteration),
    'private_bytes', array_agg(private_bytes ORDER BY iteration),
    'censuses', json_agg(json_build_object('at', iteration, 'private', private_bytes, 'total', context_bytes,
                                           'by_name', contexts) ORDER BY iteration))
FROM benchprobe.timing t JOIN benchprobe.memory m USING (pid, began_at)
WHERE pid = $1 AND private_bytes IS NOT NULL
  AND began_at > (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid()))
GROUP BY began_at, t.probe, t.iterations ORDER BY t.iterations DESC LIMIT 1
