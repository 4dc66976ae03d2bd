-- The way to the rules and the reports, which are in Rust. src/ask.rs lists the questions.

CREATE FUNCTION _encoding() RETURNS name
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name
$$;
COMMENT ON FUNCTION _encoding IS 'Internal: the encoding to give Rust, in which no stored text is refused.';

CREATE FUNCTION _ask(question json) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT convert_from(benchprobe._answer(convert_to(question::text, benchprobe._encoding())), 'UTF8')
$$;
COMMENT ON FUNCTION _ask IS 'Internal: _answer(), in this database''s encoding.';

-- An aggregate, so that many runs need no large value. Each row has the question or one run.
CREATE AGGREGATE _judging(about bytea, run bytea) (
    sfunc = _judging_step, stype = internal, finalfunc = _judging_end, finalfunc_modify = read_write);
COMMENT ON AGGREGATE _judging(bytea, bytea) IS 'Internal: the answer to a question about an experiment.';

CREATE FUNCTION _utf8_json(names text[]) RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT convert_to(to_json(names)::text, 'UTF8')
$$;
COMMENT ON FUNCTION _utf8_json IS 'Internal: names as the functions in Rust take them, in any database''s encoding.';
