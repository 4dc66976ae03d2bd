\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(8);

-- A gain of 3%, in too much noise for a verdict.
SELECT pg_temp.pair(id, 1030, 0.02, 6, old::jsonb, new::jsonb)
FROM (VALUES ('open', '{}', '{}'), ('hungry', '{"server_cpu_us": 10}', '{"server_cpu_us": 13}'),
             ('thrifty', '{"server_cpu_us": 13}', '{"server_cpu_us": 10}'), ('crash', '{}', '{}'),
             ('idle', '{}', '{"metrics": {"wrote_rows": true, "checkpoints": 0}}')) AS t (id, old, new) \g /dev/null
SELECT pg_temp.add('crash', 'round', '{"cell": 1, "round": 7, "runs": [{"variant": "new", "status": "failed"}]}'),
       pg_temp.add('idle', 'variant', '{"name": "old", "environment": {"settings": {}}}'),
       pg_temp.add('idle', 'variant', '{"name": "new", "environment": {"settings": {"max_wal_size": "32MB"}}}'),
       pg_temp.plan('drift', '{old,new,control}'), pg_temp.runs('drift', 'old', 1000), pg_temp.runs('drift', 'new', 1030, 0.02),
       pg_temp.runs('drift', 'control', 1100, 0.001), pg_temp.done('drift'),
       pg_temp.pair('slower', 950, 0.005), pg_temp.pair('faster', 4500, 0.02), pg_temp.pair('level', 1002, 0.004),
       pg_temp.pair('noisy', 1000, 0.05), pg_temp.pair('one round', 1000, 0, 1) \g /dev/null
CREATE TEMP VIEW c AS SELECT * FROM benchprobe.comparisons WHERE NOT is_control;
CREATE FUNCTION pg_temp.ask(id text, want text) RETURNS jsonb LANGUAGE sql AS $$ SELECT benchprobe._about(id, NULL, want)::jsonb $$;

SELECT is(ARRAY(SELECT experiment FROM c WHERE cleared ORDER BY 1), '{faster,level,open,thrifty}',
          'what withholds equivalent withholds cleared');
SELECT ok(verdict = 'inconclusive' AND at_worst > low AND at_worst > 1 / 1.02, 'it needs no verdict') FROM c WHERE experiment = 'open';

SELECT pg_temp.plan('wide', cells => 12), pg_temp.runs('wide', 'old', 1000), pg_temp.runs('wide', 'new', 1030, 0.02) \g /dev/null
SELECT is(at_worst, (SELECT at_worst FROM c WHERE experiment = 'open'), 'more cells do not move its bound')
FROM c WHERE experiment = 'wide' AND cell = 1;

SELECT is(ARRAY(SELECT (pg_temp.ask(id, 'gate')->'findings') ? 'not_cleared' FROM unnest('{open,noisy,slower,wide,crash}'::text[]) id),
          '{f,t,t,t,f}', 'the gate finds what is not cleared');
SELECT ok((pg_temp.ask('crash', 'gate')->'not_looked_for') ? 'not_cleared', 'and cannot pass what was not tested');
SELECT is(ARRAY(SELECT pg_temp.ask(id, 'standings')->0->>'rounds_to_clear' FROM unnest('{open,slower,hungry,one round}'::text[]) id),
          '{6,NULL,NULL,4}', 'the harness learns how many rounds would clear');

SELECT ok(pg_temp.headline('open') ~ '^UNSURE' AND pg_temp.ask('open', 'standings') @> '[{"settled": false}]', 'by default a cell goes on');
SELECT pg_temp.add('open', 'until', '{"until": "cleared"}'), pg_temp.done('open') \g /dev/null
SELECT ok(pg_temp.headline('open') ~ '^PASS' AND pg_temp.ask('open', 'standings') @> '[{"settled": true}]', 'until cleared, it stops and passes');

SELECT * FROM finish();
ROLLBACK;
