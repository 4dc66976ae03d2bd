\set ECHO none
\i sql/support/setup.sql
SELECT plan(35);

CREATE TABLE item AS SELECT id, id % 10 AS kind, sqrt(id) AS root FROM generate_series(1, 1000) id;
ALTER TABLE item ADD PRIMARY KEY (id);
ANALYZE item;
-- One round each, since only the rows matter.
CREATE FUNCTION pg_temp.rows(a text, b text) RETURNS text LANGUAGE sql AS $$
    SELECT result FROM benchprobe.compare_statements(a, b, budget => '1 ms')
$$;

-- A sleep is never shorter than asked.
SELECT ok(verdict = 'slower' AND low < ratio AND ratio < high AND high < 1 AND NOT cleared AND result = 'same'
          AND a_ms < b_ms AND b_ms >= 20 AND rounds >= 4, 'a slower statement is slower')
FROM benchprobe.compare_statements('SELECT 1', 'SELECT 1 FROM pg_sleep(0.02)', budget => '2 min');
SELECT ok(verdict = 'faster' AND low > 1 AND cleared, 'a setting holds for its own side')
FROM benchprobe.compare_settings($$SELECT pg_sleep(current_setting('app.nap')::float8)$$, 'app.nap', '0.02', '0', budget => '2 min');
SELECT ok(verdict = 'inconclusive' AND low IS NULL AND rounds = 1 AND NOT cleared, 'the budget ends it')
FROM benchprobe.compare_statements('SELECT 1', 'SELECT 1', budget => '1 ms');
SELECT ok(verdict = 'differs' AND NOT cleared AND reason = 'the row count is 2 for a, and 1 for b', 'faster with other rows is no pass')
FROM benchprobe.compare_statements('SELECT generate_series(1, 2) FROM pg_sleep(0.02)', 'SELECT 1', budget => '400 ms');

CREATE TEMP VIEW any_item AS SELECT id FROM item LIMIT 1;
PREPARE any_item AS TABLE any_item;
SELECT is(pg_temp.rows(a, b), expected, what) FROM (VALUES
    ('TABLE item', 'TABLE item ORDER BY id DESC', 'same', 'order counts only if a has one'),
    ('TABLE item ORDER BY id', 'TABLE item ORDER BY id DESC', 'differs', 'then it does'),
    ('TABLE item ORDER BY kind', 'TABLE item ORDER BY kind, id DESC', 'same', 'but not among ties'),
    ('VALUES (1), (1), (2)', 'VALUES (1), (2), (2)', 'differs', 'duplicates count'),
    ($$SELECT NULL::text$$, $$SELECT ''$$, 'differs', 'null is not empty'),
    ('SELECT random()', 'SELECT random()', 'unchecked', 'what is volatile is unchecked'),
    ('TABLE item LIMIT 5', 'TABLE item ORDER BY id DESC LIMIT 5', 'unchecked', 'so is LIMIT without ORDER BY'),
    ('SELECT id, 1 FROM item ORDER BY id LIMIT 5', 'SELECT id, 2 FROM item ORDER BY id LIMIT 5', 'differs', 'but not with one'),
    ('SELECT 0.1::float8 + 0.2', 'SELECT 0.3::float8', 'unchecked', 'and so are the last digits of a float'),
    ('SELECT 1.00000005000001::float8', 'SELECT 1.00000004999999::float8', 'unchecked', 'also across a step of rounding'),
    ('SELECT 1.1::float8', 'SELECT 1.2::float8', 'differs', 'but not its first'),
    ('SELECT root FROM item ORDER BY 1', 'SELECT root FROM item ORDER BY 1 DESC', 'differs', 'nor the order of floats'),
    ('SELECT array_agg(id) FROM item', 'SELECT array_agg(id ORDER BY id DESC) FROM item', 'unchecked', 'an aggregate may take any order'),
    ('SELECT DISTINCT ON (kind) id FROM item', 'SELECT min(id) + 500 FROM item GROUP BY kind', 'unchecked', 'DISTINCT ON any row'),
    ('SELECT (SELECT id FROM item LIMIT 1)', 'SELECT 7', 'unchecked', 'and so may an inner LIMIT'),
    ('TABLE any_item', 'SELECT 7', 'unchecked', 'one in a view'),
    ('EXECUTE any_item', 'SELECT 7', 'unchecked', 'and one that is prepared')
) AS cases (a, b, expected, what);
DROP VIEW any_item;

CREATE FUNCTION pg_temp.first_id() RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT id FROM (SELECT id FROM item WHERE id IN (1, 1000) LIMIT 1) s);
END $$;
UPDATE item SET kind = kind WHERE id = 1;
SET enable_bitmapscan = off;
SET enable_indexonlyscan = off;
SELECT isnt(result, 'same', 'a function does not keep the plan of the other side')
FROM benchprobe.compare_settings('SELECT pg_temp.first_id()', 'enable_indexscan', 'on', 'off', budget => '1 ms');

BEGIN;
SET LOCAL work_mem = '5MB';
SELECT FROM benchprobe.compare_settings('TABLE item', 'work_mem', '64kB', '1GB', budget => '1 ms') \g /dev/null
SELECT pg_temp.refusal($$SELECT benchprobe.compare_settings('SELECT 1/0', 'work_mem', '64kB', '1GB')$$) AS error \gset
SELECT current_setting('work_mem') AS after, current_setting('transaction_read_only') AS read_only,
       txid_current_if_assigned() IS NULL AS unassigned \gset
COMMIT;
SELECT is(:'error'::text, '22012', 'a statement''s error comes through');
SELECT is(ARRAY[:'after', :'read_only', :'unassigned'], '{5MB,off,t}', 'the session is left as it was');

SELECT is(pg_temp.refusal($$SELECT benchprobe.compare_statements('DELETE FROM item', 'SELECT 1')$$), '25006 with hint',
          'a write is refused');
SELECT is(result, 'same', 'with allow_writes, each execution sees the same data')
FROM benchprobe.compare_statements('DELETE FROM item RETURNING id', 'DELETE FROM item WHERE id > 0 RETURNING id',
                                   budget => '1 ms', allow_writes => true);
SELECT is(count(*), 1000::bigint, 'and nothing is changed') FROM item;

SELECT is(array_agg(DISTINCT pg_temp.refusal(format('SELECT benchprobe.compare_%s', call))), '{"22023 with hint"}', 'bad arguments are refused')
FROM unnest(ARRAY[$$statements('', 'SELECT 1')$$, $$statements('SELECT 1; SELECT 2', 'SELECT 1')$$,
                  $$statements('SELECT', 'SELECT', 5)$$, $$statements('SELECT', 'SELECT', 'NaN')$$,
                  $$statements('SELECT', 'SELECT', confidence => 95)$$, $$statements('SELECT', 'SELECT', budget => '-1 s')$$,
                  $$statements('SELECT', 'SELECT', budget => '100000 years')$$]) call;
SELECT is(array_agg(DISTINCT pg_temp.refusal(format('SELECT benchprobe.compare_%s', call))), '{"0A000 with hint"}',
          'so is what one transaction cannot show')
FROM unnest(ARRAY[$$statements('COMMIT', 'SELECT')$$, $$statements('SELECT', 'COPY item TO STDOUT')$$,
                  $$settings('SELECT', 'Synchronous_Commit', 'on', 'off')$$]) call;
SELECT is(pg_temp.refusal($$SELECT benchprobe.compare_settings('SELECT', 'shared_buffers', '1MB', '2MB')$$), '55P02',
          'and a setting that needs a restart');

CREATE FUNCTION pg_temp.is_cancelled(sql text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE sql;
    RETURN false;
EXCEPTION WHEN query_canceled THEN
    RETURN true;
END $$;
SET statement_timeout = '300ms';
SELECT pg_temp.is_cancelled($$SELECT benchprobe.compare_statements('SELECT', 'SELECT pg_sleep(600)')$$) AS cancelled \gset
RESET statement_timeout;
SELECT ok(:'cancelled', 'it can be cancelled');
RESET enable_bitmapscan;
RESET enable_indexonlyscan;

BEGIN;
CREATE ROLE regress_benchprobe_user;
GRANT USAGE ON SCHEMA benchprobe TO regress_benchprobe_user;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA benchprobe TO regress_benchprobe_user;
GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA benchprobe TO regress_benchprobe_user;
SELECT benchprobe.statement($a$SELECT count(*) AS payroll FROM item WHERE kind - 1 < length('it''s hunter2' || $x$hunter2$x$) -- hunter2
                               /* hunter2 */ AND id > 7$a$) \g /dev/null
SELECT matches(regexp_replace(string_agg(line, ' '), '\s+', ' ', 'g'),
               $$payroll FROM item WHERE kind - 1 < length\('\.\.' \|\| '\.\.'\) AND id > 7 $$,
               'the report has a whole statement, without its literals and comments') FROM benchprobe.report() line;
SET ROLE regress_benchprobe_user;
SELECT is(array_agg(DISTINCT pg_temp.refusal(format('SELECT benchprobe.compare_%s', call))), '{42501}', 'it has only its caller''s rights')
FROM unnest(ARRAY[$$statements('SELECT', 'TABLE item')$$, $$settings('SELECT', 'track_counts', 'on', 'off')$$]) call;
SELECT is_empty($$SELECT FROM benchprobe.report() line WHERE line ~ 'payroll'$$, 'another role does not see the statement');
SELECT benchprobe.statement('SELECT 1 AS mine') \g /dev/null
RESET ROLE;
SELECT benchprobe.flush() \g /dev/null
SELECT is(array_agg(detail ~ 'payroll|mine' ORDER BY began_at), '{t,f}', 'flush() saves the text only of its caller''s statements')
FROM benchprobe.backend_timing;

SELECT * FROM finish();
ROLLBACK;
DROP TABLE item;
