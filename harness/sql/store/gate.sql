-- What decides the exit code for experiment $1, with $2 as its baseline.
SELECT json_build_object('status', benchprobe._status(e), 'findings', benchprobe._findings(e.id, $2),
    'lacks_boots', EXISTS (SELECT FROM benchprobe._next_boot(e)),
    'judged', EXISTS (SELECT FROM benchprobe.compare(e.id)) OR EXISTS (SELECT FROM benchprobe.find_leaks(e.id)))
FROM benchprobe._experiment($1) e
