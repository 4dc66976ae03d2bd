-- This role's schemas that are named like benchprobe's. $1 is how the comment of its own starts.
SELECT coalesce(json_agg(json_build_object(
    'name', quote_ident(nspname),
    'bytes', (SELECT coalesce(sum(pg_total_relation_size(c.oid)), 0) FROM pg_class c
              WHERE relnamespace = n.oid AND relkind IN ('r', 'm')),
    'state', CASE WHEN starts_with(comment, $1) THEN substr(comment, length($1) + 1) END,
    'dependant', (
        SELECT pg_describe_object(d.classid, d.objid, 0)
        FROM pg_depend member
             JOIN pg_depend d ON d.deptype = 'n' AND (d.refclassid, d.refobjid) IN (
                 (member.classid, member.objid),
                 ('pg_type'::regclass::oid, (SELECT reltype FROM pg_class WHERE oid = member.objid)))
        WHERE (member.refclassid, member.refobjid) = ('pg_namespace'::regclass, n.oid)
          AND (pg_identify_object_as_address(d.classid, d.objid, 0)).object_names[1] <> nspname
          AND NOT starts_with((pg_identify_object(d.classid, d.objid, 0)).identity, nspname || '.')
        LIMIT 1)) ORDER BY nspname), '[]')
FROM pg_namespace n, obj_description(n.oid, 'pg_namespace') AS comment
WHERE starts_with(nspname, 'benchprobe_') AND pg_has_role(nspowner, 'USAGE')
