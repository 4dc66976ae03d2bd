-- An open cursor keeps LLVM from rebuilding its context: a real leak, on any release with JIT.
BEGIN;
SET LOCAL jit_above_cost = 0;
SET LOCAL jit_inline_above_cost = 0;
DECLARE held CURSOR FOR SELECT id, (SELECT count(*) FROM benchprobe.jit_fixture a WHERE a.id = t.id)
FROM benchprobe.jit_fixture t WHERE id <= 10;
FETCH held;
SELECT benchprobe.jit(1000);
COMMIT;
