\set ECHO none
\i sql/support/setup.sql
SELECT plan(11);
BEGIN;
CREATE TEMP VIEW member AS
SELECT classid, objid FROM pg_depend
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'benchprobe');

SELECT is_empty($$SELECT pg_describe_object(classid, objid, 0) FROM member
                  WHERE obj_description(objid, classid::regclass::name) IS NULL
                    AND objid NOT IN (SELECT oid FROM pg_type WHERE typelem <> 0
                                      UNION SELECT reltype FROM pg_class WHERE relkind <> 'c')$$,
                'every object has a comment');
SELECT is_empty($$SELECT oid::regprocedure FROM pg_proc JOIN member ON objid = oid
                  WHERE has_function_privilege('public', oid, 'EXECUTE')$$, 'PUBLIC can execute nothing');
SELECT is_empty($$SELECT oid::regprocedure FROM pg_proc JOIN member ON objid = oid
                  WHERE prosecdef OR (probin IS NULL AND prokind <> 'a' AND NOT coalesce(proconfig::text ~ 'search_path', false))$$,
                'every function runs as its caller, with a fixed search_path');
SELECT is(ARRAY(SELECT relname::text COLLATE "default" FROM pg_class JOIN member ON objid = oid
                WHERE relkind = 'r'
                  AND oid NOT IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'benchprobe')),
          '{jit_fixture}', 'pg_dump carries every table but the fixture');

CREATE ROLE regress_benchprobe_user;
CREATE TABLE private_table ();
SET ROLE regress_benchprobe_user;
SELECT is(pg_temp.refusal('SELECT benchprobe.empty()'), '42501', 'a role without grants is refused');
RESET ROLE;
GRANT USAGE ON SCHEMA benchprobe TO regress_benchprobe_user;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA benchprobe TO regress_benchprobe_user;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA benchprobe TO regress_benchprobe_user;
SET ROLE regress_benchprobe_user;
SELECT lives_ok('SELECT benchprobe.empty(), benchprobe.flush(), benchprobe.sample(), benchprobe.report(), benchprobe.reset()',
                'the documented grants are enough');
SELECT is(pg_temp.refusal($$SELECT benchprobe.statement('TABLE private_table')$$), '42501',
          'statement has only its caller''s rights');
RESET ROLE;

CREATE FUNCTION pg_temp.refusals(VARIADIC functions text[]) RETURNS text[] LANGUAGE sql AS $$
    SELECT array_agg(DISTINCT pg_temp.refusal(format('SELECT benchprobe.%s()', name))) FROM unnest(functions) name
$$;
REVOKE INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA benchprobe FROM regress_benchprobe_user;
SET ROLE regress_benchprobe_user;
SELECT is(pg_temp.refusals('_discard_records', '_save_on_commit'), '{"42501 with hint"}',
          'a reader cannot reset or flush through the internal functions');
RESET ROLE;
REVOKE SELECT ON ALL TABLES IN SCHEMA benchprobe FROM regress_benchprobe_user;
SET ROLE regress_benchprobe_user;
SELECT is(pg_temp.refusals('_live_timing', '_live_memory', '_pool_losses'), '{"42501 with hint"}',
          'nor can anyone read through them what the views deny');
RESET ROLE;
GRANT SELECT (probe) ON benchprobe.summary TO regress_benchprobe_user;
SET ROLE regress_benchprobe_user;
SELECT lives_ok('SELECT probe FROM benchprobe.summary', 'a grant on one view is enough to read it');
RESET ROLE;
SAVEPOINT writable;
SET transaction_read_only = on;
SELECT pg_temp.refusals('_discard_records', '_save_on_commit') AS refusals \gset
ROLLBACK TO writable;
SELECT is(:'refusals'::text, '{25006}', 'they change nothing in a read-only transaction');

SELECT * FROM finish();
ROLLBACK;
