\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(11);

CREATE FUNCTION pg_temp.gate(id text) RETURNS jsonb LANGUAGE sql AS $$ SELECT benchprobe._about(id, NULL, 'gate')::jsonb $$;
CREATE TEMP VIEW c AS SELECT * FROM benchprobe.comparisons;

-- Runs that were cut short.
\set cut '{"metrics": {"is_cut_short": true}}'
SELECT pg_temp.pair(id, tps, 0.002, 4, old::jsonb, new::jsonb), pg_temp.by_method_2(id)
FROM (VALUES ('cut slow', 40, '{}', :'cut'), ('cut level', 1000, '{}', :'cut'), ('cut fast', 2000, '{}', :'cut'),
             ('base slow', 25000, :'cut', '{}'), ('base level', 1000, :'cut', '{}'), ('base fast', 40, :'cut', '{}'),
             ('both', 40, :'cut', :'cut')) AS t (id, tps, old, new) \g /dev/null

SELECT ok(verdict = 'slower' AND settled AND low IS NULL AND high < 0.041 AND at_worst IS NULL,
          'a variant that is cut short is slower after four rounds, without a lower bound') FROM c WHERE experiment = 'cut slow';
SELECT is(pg_temp.headline('cut slow'), 'FAIL  new is at least 24 times slower than old', 'the headline gives the bound');
SELECT ok(verdict = 'faster' AND low > 24 AND high IS NULL, 'a baseline that is cut short mirrors that') FROM c WHERE experiment = 'base slow';
SELECT is(count(*), 4::bigint, 'a bound proves nothing the other way')
FROM c WHERE experiment ~ 'level|fast' AND verdict = 'inconclusive' AND NOT cleared AND reason ~ 'cancelled';
SELECT ok(verdict = 'not_tested' AND low IS NULL AND high IS NULL, 'two bounds give no verdict') FROM c WHERE experiment = 'both';

-- Results.
SELECT pg_temp.pair(id, tps, 0.002), pg_temp.by_method_2(id), pg_temp.answer(id, 'old', 1, 'a'),
       CASE WHEN digest IS NOT NULL THEN pg_temp.answer(id, 'new', 1, digest) END, pg_temp.done(id)
FROM (VALUES ('r1', 2000, 'a'), ('r2', 2000, 'b'), ('r3', 500, 'b'), ('r4', 1000, NULL)) AS t (id, tps, digest) \g /dev/null
CREATE TEMP VIEW r AS SELECT * FROM c WHERE experiment ~ '^r' ORDER BY experiment;

SELECT is(ARRAY(SELECT result FROM r), '{same,differs,differs,unchecked}', 'each comparison has its result');
SELECT is(ARRAY(SELECT verdict FROM r), '{faster,not_tested,slower,equivalent}', 'other rows are never faster, but may be slower');
SELECT is(ARRAY(SELECT left(pg_temp.headline(experiment), 4) FROM r), '{PASS,FAIL,FAIL,PASS}', 'other rows fail');
SELECT is(ARRAY(SELECT pg_temp.gate(experiment)->'findings' ? 'result_differs' FROM r), '{f,t,t,f}', 'the gate finds them');
SELECT is(ARRAY(SELECT pg_temp.gate(experiment)->'not_looked_for' ? 'result_differs' FROM r), '{f,f,f,t}', 'and cannot pass what was not checked');

SELECT pg_temp.pair('open', 1000, 0.05) \g /dev/null
UPDATE benchprobe.experiment SET plan = '{"budget": "2h"}' WHERE id = 'open';
SELECT cmp_ok((benchprobe.report_json('open')->>'budget_needed')::float8, '>', 7200::float8, 'the time needed is more than was spent');

SELECT * FROM finish();
ROLLBACK;
