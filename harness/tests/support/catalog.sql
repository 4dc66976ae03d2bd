-- The extension's objects, each with all that defines it.
WITH member AS (
    SELECT classid, objid FROM pg_depend
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'benchprobe'))
SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name)) FROM member
UNION ALL
SELECT concat_ws(' ', oid::regprocedure, CASE WHEN prokind <> 'a' THEN md5(pg_get_functiondef(oid)) END, proacl) FROM pg_proc JOIN member ON objid = oid
UNION ALL
SELECT concat_ws(' ', oid::regclass, md5(pg_get_viewdef(oid)), relacl, oid IN (SELECT unnest(extconfig) FROM pg_extension))
FROM pg_class JOIN member ON objid = oid
UNION ALL
SELECT concat_ws(' ', attrelid::regclass, attnum, attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE relnamespace = 'benchprobe'::regnamespace AND attnum > 0
UNION ALL
SELECT concat_ws(' ', conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE connamespace = 'benchprobe'::regnamespace
UNION ALL
SELECT indexdef FROM pg_indexes WHERE schemaname = 'benchprobe'
ORDER BY 1
