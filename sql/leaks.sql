\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(13);

CREATE FUNCTION pg_temp.soaks(id text, old float8, new float8, extra jsonb DEFAULT '{}') RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.plan(id, axes => '{"measure": "leak"}');
    SELECT pg_temp.soak(id, 'old', old);
    SELECT pg_temp.soak(id, 'new', new, extra);
    SELECT pg_temp.done(id);
    SELECT concat_ws(' ', split_part(pg_temp.headline(id), ' ', 1), verdict, change)
    FROM benchprobe.find_leaks(id) WHERE variant = 'new';
$$;

SELECT is(ARRAY[pg_temp.soaks('a', 0, 160), pg_temp.soaks('b', 160, 400), pg_temp.soaks('c', 160, 162),
                pg_temp.soaks('d', 400, 160), pg_temp.soaks('e', 160, 0), pg_temp.soaks('f', 0, 0)],
          '{FAIL leak new,FAIL leak worse,PASS leak same,PASS leak smaller,PASS stable fixed,PASS stable same}',
          'only a leak that is new or worse fails');
SELECT is(pg_temp.soaks('g', 160, 0, '{"status": "skipped", "message": "no JIT"}'), 'UNSURE not_tested',
          'a soak that could not run fixes nothing');
SELECT is(pg_temp.soaks('h', 0, 0, '{"status": "failed", "message": "x"}'), 'ERROR not_tested', 'one that failed is an error');
SELECT results_eq($$SELECT round(bytes_per_iteration), round(bytes_per_second) FROM benchprobe.leaks
                    WHERE experiment = 'a' AND variant = 'new'$$, 'SELECT 160::float8, 1600000::float8', 'the rates');
SELECT matches(string_agg(line, ' '), 'old: stable, under 7 B/iteration', 'stable carries its bound') FROM benchprobe.report('a') line;

SELECT pg_temp.plan('alone', '{only}', axes => '{"measure": "leak"}'),
       pg_temp.soak('alone', 'only', 1000, '{"margin_bytes": null, "after_statement": 1e8, "after_transaction": 6e6}'),
       pg_temp.done('alone') \g /dev/null
SELECT is(benchprobe.report_json('alone')->'findings', '["leak"]', 'the only variant fails on any leak');
SELECT ok(bytes_per_iteration IS NULL AND round(bytes_per_second) = 1000 AND comes_back = 'transaction',
          'by the clock, the rate is per second') FROM benchprobe.leaks WHERE experiment = 'alone';

SELECT pg_temp.plan('cut', axes => '{"measure": "leak"}'), pg_temp.soak('cut', 'old', 0) \g /dev/null
SELECT is(pg_temp.headline('cut'), 'UNSURE  new vs old: incomplete; 1 soak not tested', 'a soak that never ran is not tested');

SELECT is(pg_temp.soaks('steps', 0, 0, jsonb_build_object('private_bytes',
              array_agg(5e6 + 20971520 * ((x > 20)::integer + (x > 45)::integer) ORDER BY x))),
          'UNSURE inconclusive', 'growth in steps is not stable') FROM generate_series(1, 100) x;
SELECT is(reason, 'it grew by 40.0 MB in 2 steps', 'and is given') FROM benchprobe.find_leaks('steps') WHERE variant = 'new';

-- A setting's value is allocated anew for each name, and never freed.
CREATE SEQUENCE names;
SELECT benchprobe.statement($$SELECT set_config('leak.n' || nextval('names'), repeat('x', 20000), false)$$, 2000),
       benchprobe.empty(50) \g /dev/null
SELECT ok(verdict = 'leak' AND bytes_per_iteration BETWEEN 15000 AND 70000, 'a probe''s real leak is found in psql alone')
FROM benchprobe.leaks WHERE pid = pg_backend_pid() AND workload = 'statement';
SELECT is(verdict, 'inconclusive', 'too short a soak says nothing') FROM benchprobe.leaks WHERE workload = 'empty';
SELECT matches(string_agg(line, ' '), 'statement: LEAK', 'and report() says so') FROM benchprobe.report() line;

SELECT * FROM finish();
ROLLBACK;
