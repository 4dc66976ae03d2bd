//! What `pg_log_backend_memory_contexts()` writes to a server's log.

use std::collections::BTreeMap;

/// What contexts have taken from malloc, and how much of that is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bytes {
    pub total: u64,
    pub used: u64,
}

/// One dump: the bytes in all contexts, and in those of each name.
#[derive(Debug, Default, PartialEq)]
pub struct Census {
    pub all: Bytes,
    pub by_name: BTreeMap<String, Bytes>,
}

/// The words before the total, which `marker` follows, and the sizes.
fn sizes<'a>(text: &'a str, marker: &str) -> Option<(&'a str, Bytes)> {
    let number_before = |text: &'a str, marker| {
        let (head, number) = text.split_once(marker)?.0.rsplit_once(' ')?;
        Some((head, number.parse().ok()?))
    };
    let (head, total) = number_before(text, marker)?;
    Some((head, Bytes { total, used: number_before(&text[head.len()..], " used")?.1 }))
}

/// Every complete dump in a log.
///
/// The server lists at most 100 children of a context and sums the others. A leak of whole contexts
/// hides in that sum, which is counted under the commonest name of the hundred lines before it.
pub fn parse(lines: impl Iterator<Item = String>) -> Vec<Census> {
    let (mut dumps, mut census, mut names) = (Vec::new(), Census::default(), Vec::<String>::new());
    for line in lines {
        if line.contains("logging memory contexts of PID") {
            (census, names) = Default::default();
        } else if let Some((_, entry)) =
            line.split_once("level: ").and_then(|(_, rest)| rest.split_once("; "))
        {
            let Some((head, bytes)) = sizes(entry, " total in ") else { continue };
            let recent = &names[names.len().saturating_sub(100)..];
            let name = match head.strip_suffix(':') {
                Some(name) => name.to_owned(),
                None => {
                    let commonest = recent
                        .iter()
                        .max_by_key(|name| recent.iter().filter(|n| n == name).count());
                    commonest.cloned().unwrap_or_default()
                }
            };
            let sum = census.by_name.entry(name.clone()).or_default();
            sum.total = sum.total.saturating_add(bytes.total);
            sum.used = sum.used.saturating_add(bytes.used);
            names.push(name);
        } else if let Some((_, all)) =
            sizes(&line, " bytes in ").filter(|t| t.0.ends_with("Grand total:"))
        {
            dumps.push(Census { all, ..std::mem::take(&mut census) });
        }
    }
    dumps
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = "\
2026-01-01 [7] LOG:  logging memory contexts of PID 7
2026-01-01 [7] LOG:  level: 0; TopMemoryContext: 100 total in 5 blocks; 1 free (2 chunks); 99 used
2026-01-01 [7] LOG:  level: 1; SPI Plan: 10 total in 1 blocks; 1 free (0 chunks); 9 used: SELECT 3 total in x
2026-01-01 [7] LOG:  level: 1; SPI Plan: 10 total in 1 blocks; 1 free (0 chunks); 9 used
2026-01-01 [7] LOG:  level: 0; 90 more child contexts containing 900 total in 90 blocks; 9 free (0 chunks); 891 used
2026-01-01 [7] LOG:  Grand total: 1020 bytes in 97 blocks; 12 free (2 chunks); 1008 used";

    #[test]
    fn unlisted_children_count_under_the_commonest_name() {
        let [plans, top, all] =
            [(920, 909), (100, 99), (1020, 1008)].map(|(total, used)| Bytes { total, used });
        let by_name = [("SPI Plan".to_owned(), plans), ("TopMemoryContext".to_owned(), top)].into();
        assert_eq!(parse(DUMP.lines().map(String::from)), [Census { all, by_name }]);
    }

    #[test]
    fn a_dump_that_was_cut_anywhere_is_left_out() {
        for cut in 0..DUMP.find("1020").unwrap() {
            let log = format!("{}\n{DUMP}", &DUMP[..cut]);
            assert_eq!(parse(log.lines().map(String::from)), parse(DUMP.lines().map(String::from)));
        }
    }
}
