//! What a newer pg_dump writes for something that older releases have too, in their words.

use crate::spec::statements::Statement;

/// From PostgreSQL 18 on, an inherited column's `NOT NULL` is written among the table's constraints.
/// This gives the `CREATE TABLE` without those, and a statement for each.
pub fn not_nulls_apart(statement: &Statement) -> Option<Vec<Vec<u8>>> {
    let name = statement.find("table").filter(|&at| at <= 2 && statement.starts("create"))? + 1;
    let open = statement.find("(")?;
    let offset = |at| statement.text.len() - statement.rest(at).len();
    let text = |from, to| &statement.text[offset(from)..offset(to)];
    let (mut kept, mut apart, mut start, mut depth) = (Vec::new(), Vec::new(), open + 1, 0);
    for at in open + 1..statement.len() {
        match statement.token(at) {
            b"(" | b"[" => depth += 1,
            b")" | b"]" if depth > 0 => depth -= 1,
            end @ (b"," | b")") if depth == 0 => {
                let words = start + if statement.has_at(start, "constraint") { 2 } else { 0 };
                if statement.has_at(words, "not null") && words + 3 == at {
                    let (table, column) = (text(name, open), statement.token(words + 2));
                    let parts = [b"ALTER TABLE ", table, b" ALTER ", column, b" SET NOT NULL"];
                    apart.push(parts.concat());
                } else {
                    kept.push(text(start, at));
                }
                if end == b")" {
                    let create = [text(0, open + 1), &kept.join(&b','), statement.rest(at)];
                    return (!apart.is_empty()).then(|| [vec![create.concat()], apart].concat());
                }
                start = at + 1;
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_not_null_that_stands_alone_is_taken_out() {
        let apart = |sql| {
            let statements = not_nulls_apart(&Statement::of(sql))?;
            String::from_utf8(statements.join(&b'|')).ok()
        };
        assert_eq!(
            apart("CREATE TABLE s.t(NOT NULL a, b numeric(3,1) NOT NULL, CONSTRAINT n NOT NULL \"C\") INHERITS (p)").unwrap(),
            "CREATE TABLE s.t(b numeric(3,1) NOT NULL) INHERITS (p)|ALTER TABLE s.t ALTER a SET NOT NULL|ALTER TABLE s.t ALTER \"C\" SET NOT NULL"
        );
        assert_eq!(apart("CREATE TABLE t (a int NOT NULL, CHECK (a IS NOT NULL))"), None);
        assert_eq!(apart("CREATE TABLE t (NOT NULL a NO INHERIT)"), None);
        assert_eq!(apart("CREATE INDEX ON t (a)"), None);
    }
}
