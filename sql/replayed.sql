\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(9);

SELECT pg_temp.replay('log') \g /dev/null
CREATE TEMP TABLE s AS SELECT * FROM benchprobe.statement_comparisons;

SELECT is(ARRAY(SELECT cell FROM s WHERE verdict = 'slower' ORDER BY rank), '{1,6}', 'the statement that loses the most time is first');
SELECT ok(abs(sum(share) - 1) < 1e-9 AND abs(max(share) - 2100 / 9920.0) < 1e-9, 'a share is of the baseline''s time') FROM s;
SELECT is(ARRAY(SELECT plan_changed FROM s WHERE cell <= 4 ORDER BY cell), '{t,f,f,NULL}', 'a plan that is not known is not the same');
SELECT is(ARRAY(SELECT result FROM s WHERE cell <= 5 ORDER BY cell), '{same,differs,same,differs,unchecked}', 'each has its result');
SELECT ok(NOT bool_or(cleared OR verdict <> 'not_tested'), 'other rows and errors never pass') FROM s WHERE result = 'differs';
SELECT is(ARRAY(SELECT error FROM s WHERE error IS NOT NULL), '{"a function does not exist (42883)"}', 'an error is given');
SELECT ok(low IS NULL AND high < 0.06, 'a statement that was cancelled has only an upper bound') FROM s WHERE cell = 6;
SELECT ok(abs((benchprobe.report_json('log')#>>'{whole_mix,0,ratio}')::float8 - sum(share) / sum(share / ratio)) < 1e-9,
          'the whole mix adds up times') FROM s WHERE verdict <> 'not_tested';
SELECT ok(benchprobe.report_html('log') !~ '"<b>"|&quot;<b>| <b> ', 'a statement stays text in a page');

SELECT * FROM finish();
ROLLBACK;
