-- Runs last: comments on the functions written in Rust, what pg_dump carries, and privileges.

COMMENT ON FUNCTION empty IS 'Times the empty statement; returns the iterations.';
COMMENT ON FUNCTION txid() IS 'Times txid_current(), and returns the id.';
COMMENT ON FUNCTION txid(bigint) IS 'Times txid_current() repeatedly, and returns the id.';
COMMENT ON FUNCTION jit IS 'Times a query that is compiled and inlined; returns the iterations.';
COMMENT ON FUNCTION statement IS 'Times your SQL, with your rights; returns the iterations.';
COMMENT ON FUNCTION compare_statements IS 'Says whether statement b is slower than a, and returns the same rows.';
COMMENT ON FUNCTION compare_settings IS 'Says whether a statement is slower under value b of a setting than under a.';
COMMENT ON PROCEDURE run IS 'Runs a probe, one transaction an iteration.';
COMMENT ON FUNCTION _live_timing IS 'Internal: the timing in shared memory.';
COMMENT ON FUNCTION _others_statements IS 'Internal: the records whose statement is another role''s.';
COMMENT ON FUNCTION _live_memory IS 'Internal: the memory samples in shared memory.';
COMMENT ON FUNCTION _process_memory IS 'Internal: a server process''s memory, from /proc.';
COMMENT ON FUNCTION _pool_losses IS 'Internal: the counters of lost records.';
COMMENT ON FUNCTION _discard_records IS 'Internal: empties this installation''s shared memory.';
COMMENT ON FUNCTION _save_on_commit IS 'Internal: lets flushed records be evicted without loss.';
COMMENT ON FUNCTION _percentile IS 'Internal: a percentile of a histogram.';
COMMENT ON FUNCTION _merge_step IS 'Internal: adds a histogram to _merged().';
COMMENT ON FUNCTION _merge_end IS 'Internal: the result of _merged().';
COMMENT ON FUNCTION _answer IS 'Internal: the answer to a question that is about no one experiment.';
COMMENT ON FUNCTION _judging_step IS 'Internal: adds a row to _judging().';
COMMENT ON FUNCTION _judging_end IS 'Internal: the result of _judging().';
COMMENT ON FUNCTION _parse_output IS 'Internal: the runs and soaks in saved output.';
COMMENT ON FUNCTION _series_places IS 'Internal: the order of names that are versions or dates.';
COMMENT ON FUNCTION _earliest_name IS 'Internal: which name is one such as old or before.';
COMMENT ON FUNCTION _has_loaded_jit IS 'Internal: whether a server process has loaded LLVM.';
COMMENT ON FUNCTION _host IS 'Internal: the kernel, CPU and disk under this server.';
COMMENT ON SCHEMA benchprobe IS 'Probes, their results, and experiments.';

DO $$
DECLARE
    member oid;
BEGIN
    FOR member IN
        SELECT c.oid FROM pg_class c
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_class'::regclass, c.oid, 'e')
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'benchprobe'
        WHERE c.relkind = 'r' AND c.relname <> 'jit_fixture'
    LOOP
        PERFORM pg_extension_config_dump(member, '');
    END LOOP;
END $$;

REVOKE ALL ON ALL ROUTINES IN SCHEMA benchprobe FROM PUBLIC;
