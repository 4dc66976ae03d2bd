SELECT id,
       (SELECT count(*) FROM benchprobe.jit_fixture a WHERE a.id = t.id),
       (SELECT count(*) FROM benchprobe.jit_fixture b WHERE b.id = t.id)
FROM benchprobe.jit_fixture t
WHERE id <= :rows
