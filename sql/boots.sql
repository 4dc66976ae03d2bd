\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
SELECT plan(15);
BEGIN;

CREATE FUNCTION pg_temp.apart(id text, variants text[] DEFAULT '{old,new}') RETURNS void LANGUAGE sql AS $$
    SELECT pg_temp.plan(id, variants);
    UPDATE benchprobe.experiment SET unit = 'boot' WHERE id = $1;
$$;

-- A visit with twenty rounds that agree closely.
CREATE FUNCTION pg_temp.visit(id text, variant text, boot text, kernel text, tps float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    number integer := (SELECT count(*) + 1 FROM benchprobe.visit WHERE experiment_id = id);
    facts  jsonb := jsonb_build_object('kernel', kernel);
BEGIN
    PERFORM pg_temp.add(id, 'variant', jsonb_build_object('name', variant, 'environment', facts));
    PERFORM pg_temp.add(id, 'visit', jsonb_build_object('visit', number, 'variant', variant, 'boot', boot, 'environment', facts));
    PERFORM pg_temp.add(id, 'round', jsonb_build_object('cell', 1, 'round', 20 * number + n, 'visit', number, 'runs',
        jsonb_build_array(jsonb_build_object('variant', variant, 'status', 'ok', 'tps', tps * exp(0.001 * (-1) ^ n)))))
    FROM generate_series(1, 20) n;
    PERFORM pg_temp.done(id);
END $$;

CREATE FUNCTION pg_temp.codes(id text) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT code FROM benchprobe.warnings WHERE experiment_id = id ORDER BY 1)
$$;

SELECT pg_temp.apart('k'), pg_temp.visit('k', 'old', 'a', '6.1', 1000) \g /dev/null
SELECT is(benchprobe.report_json('k')->>'next_variant', 'new', 'it says which variant to boot next');
SELECT pg_temp.apart('cut'), pg_temp.visit('cut', 'old', 'a', '6.1', 1000),
       pg_temp.add('cut', 'visit', '{"visit": 2, "variant": "new", "boot": "b", "environment": {}}') \g /dev/null
SELECT is(benchprobe.report_json('cut')->>'next_variant', 'new', 'and a boot without a run is none');
SELECT pg_temp.visit('k', 'new', 'b', '6.12', 800), pg_temp.visit('k', 'new', 'b', '6.12', 800) \g /dev/null
SELECT results_eq($$SELECT round(ratio::numeric, 3), low, verdict, rounds FROM benchprobe.compare('k')$$,
                  $$VALUES (0.8, NULL::float8, 'inconclusive', 1::bigint)$$, 'forty rounds in one boot give no verdict');
SELECT is(pg_temp.codes('k'), '{one_boot,unpaired}', 'and the report says why');
SELECT pg_temp.visit('k', 'old', 'c', '6.1', 1010), pg_temp.visit('k', 'new', 'd', '6.12', 808),
       pg_temp.visit('k', 'old', 'e', '6.1', 990), pg_temp.visit('k', 'new', 'f', '6.12', 792) \g /dev/null
SELECT results_eq($$SELECT round(low::numeric, 3), round(high::numeric, 3), verdict, rounds FROM benchprobe.compare('k')$$,
                  $$VALUES (0.782, 0.818, 'slower', 3::bigint)$$, 'three boots a side give Welch''s interval');
SELECT is(benchprobe.report_json('k')->>'next_variant', NULL, 'and nothing is left to boot');
SELECT pg_temp.visit('k', 'new', 'g', '6.1', 800) \g /dev/null
SELECT is(pg_temp.codes('k'), '{extra_boots,mixed_kernel,same_kernel,unpaired}', 'a wrong boot is noticed');
SELECT is((SELECT verdict FROM benchprobe.compare('k')), 'not_tested', 'and voids the verdict');

SELECT pg_temp.apart('same') \g /dev/null
SELECT pg_temp.visit('same', v, v || n, '6.1', 1000 + n) FROM generate_series(1, 3) n, unnest('{old,new}'::text[]) v \g /dev/null
SELECT is((SELECT verdict FROM benchprobe.compare('same')), 'not_tested', 'one kernel booted twice is not "equivalent"');

SELECT pg_temp.apart('forgot'), pg_temp.visit('forgot', 'old', 'a', '6.1', 1000), pg_temp.visit('forgot', 'new', 'a', '6.1', 1000) \g /dev/null
SELECT ok(pg_temp.codes('forgot')::text ~ 'shared_boot', 'a forgotten restart is noticed');

SELECT pg_temp.pair('unfit', 1000, 0.001), pg_temp.add('unfit', 'variant', '{"name": "new", "environment": {}, "skipped": "no control"}') \g /dev/null
SELECT is((SELECT verdict || ': ' || reason FROM benchprobe.compare('unfit')), 'not_tested: new: no control',
          'a mitigation that did not take hold is not tested');

SELECT pg_temp.plan('many', ARRAY(SELECT 'v' || n FROM generate_series(1, 8) n), 9) \g /dev/null
SELECT pg_temp.runs('many', 'v' || n, 1050 - 50 * n, 0.0001 * n, 8, c) FROM generate_series(1, 8) n, generate_series(1, 9) c \g /dev/null
SELECT cmp_ok((SELECT count(*) FROM benchprobe.report('many')), '<=', 30::bigint, 'many variants fit on a screen');
SELECT is((SELECT count(*) FROM benchprobe.report_markdown('many') l WHERE l ~ '^[|] v3 +[|] +10.0% slower'), 2::bigint,
          'and are all in Markdown, in as many tables as the cells need');
SELECT is_empty($$SELECT * FROM benchprobe.report('many') l WHERE length(l) > 72$$, 'within 72 columns');

SELECT is(ARRAY(SELECT status FROM benchprobe._listed() WHERE id IN ('k', 'forgot') ORDER BY id), '{incomplete,done}',
          'the list does not call an experiment done while it lacks boots');

SELECT * FROM finish();
ROLLBACK;
