\set ECHO none
\i sql/support/setup.sql
-- A server with JIT must compile, and one without must say so. Either way the output is the same.
SELECT plan(4);
SET jit = on;
SELECT pg_jit_available() AS has_jit \gset
SET jit = off;
SET jit_above_cost = 12345;

SELECT is(pg_temp.refusal('SELECT benchprobe.jit(2), benchprobe.jit(1, 50)'),
          CASE WHEN :'has_jit' THEN 'no error' ELSE '0A000 with hint' END,
          'jit compiles whatever the settings, or says that it cannot');
SELECT is(ARRAY(SELECT detail || ' ' || iterations FROM benchprobe.summary ORDER BY 1),
          CASE WHEN :'has_jit' THEN '{10 rows 2,50 rows 1}'::text[] ELSE '{}' END, 'each size has its own record');
BEGIN;
SELECT pg_temp.refusal('SELECT benchprobe.jit()') \g /dev/null
SELECT is(current_setting('jit') || current_setting('jit_above_cost'), 'off12345', 'it forces JIT for the call only');
COMMIT;
SELECT is(count(*), 100000::bigint, 'the fixture has its rows') FROM benchprobe.jit_fixture;

SELECT * FROM finish();
