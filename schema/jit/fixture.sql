-- The harness makes the same table on targets that lack the extension.
CREATE TABLE benchprobe.jit_fixture AS SELECT id FROM generate_series(1, 100000) id;
ALTER TABLE benchprobe.jit_fixture ADD PRIMARY KEY (id);
ANALYZE benchprobe.jit_fixture;
COMMENT ON TABLE benchprobe.jit_fixture IS 'The rows that the JIT probe reads.';
