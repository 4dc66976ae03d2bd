\set ECHO none
\i sql/support/setup.sql
\i sql/support/experiment.sql
BEGIN;
SELECT plan(12);

\set first '{"format": 1, "experiment": "x", "seq": 1, "kind": "experiment", "name": "n", "started_at": "2026-01-01", "margin": 0.02, "confidence": 0.95, "method": 1, "variants": [{"name": "a", "position": 1}], "cells": [{"cell": 1, "workload": "w", "measure": "throughput"}]}'
\set second '{"format": 1, "experiment": "x", "seq": 2, "kind": "round", "cell": 1, "round": 1, "runs": [{"variant": "a", "status": "ok", "tps": 5}]}'
CREATE FUNCTION pg_temp.refused(record jsonb) RETURNS text LANGUAGE sql
AS $$SELECT pg_temp.refusal(format('SELECT benchprobe.ingest(%L)', record))$$;

SELECT is(pg_temp.refused(:'second'), '22023 with hint', 'a record cannot come before its experiment');
SELECT is(benchprobe.ingest(jsonb_build_array(:'first'::jsonb, :'second'::jsonb)), 2::bigint, 'records are stored');
SELECT is(benchprobe.ingest(:'first') + benchprobe.ingest(:'second'), 0::bigint, 'and only once');
SELECT is(pg_temp.refused(:'second'::jsonb || '{"seq": 4}'), '22023 with hint', 'a missing line is noticed');
SELECT is(pg_temp.refused(:'second'::jsonb || '{"format": 2}'), '0A000 with hint', 'a newer format is refused');
SELECT is(array_agg(DISTINCT pg_temp.refused(r)), '{"22023 with hint"}', 'so is what is no record')
FROM unnest('{NULL,"{}",7,"[[]]"}'::jsonb[]) r;
SELECT is(status, 'incomplete', 'without its last record, an experiment is incomplete') FROM benchprobe.experiments;

SELECT benchprobe.ingest(:'first'::jsonb || '{"experiment": "y", "started_at": "2026-01-02"}'), benchprobe.reset()
\g /dev/null
SELECT is(benchprobe.report_json('n')->>'id', 'y', 'a name means its latest, and reset spares experiments');
SELECT benchprobe.drop_experiment('n') \g /dev/null
SELECT is(ARRAY(SELECT id FROM benchprobe.experiments), '{x}', 'drop_experiment removes only that one');
SELECT is(pg_temp.refusal($$SELECT benchprobe.report('nope')$$), '42704 with hint', 'an unknown name is an error');

SELECT pg_temp.plan('odd', axes => '{"family": "tpcc", "schedule": "interleaved"}'), pg_temp.runs('odd', 'old', 1000),
       pg_temp.runs('odd', 'new', 500, 0.001, 6, 1,
                    '{"p99_ms": "NaN", "progress_tps": [1, null], "metrics": {"checkpoints": 1.0, "version": 16, "waits": {"CPU": 0.5}}}') \g /dev/null
SELECT is(verdict, 'slower', 'odd values from another program hide no verdict') FROM benchprobe.comparisons;
SELECT is(checkpoints, 6::bigint, 'and what can be read of them counts') FROM benchprobe.results WHERE variant = 'new';

SELECT * FROM finish();
ROLLBACK;
