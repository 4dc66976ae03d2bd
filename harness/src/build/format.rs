//! Which builds may share their data.
//!
//! The catalog version would not do, since a patch leaves it for its committer to change. So it is
//! the source that must be the same, but for the parts that are known to decide nothing that is stored.

use std::path::Path;

use anyhow::Result;
use benchprobe_model::digest;
use walkdir::WalkDir;

/// By how their paths begin.
const STORE_NOTHING: [&str; 25] = [
    "src/backend/executor/",
    "src/backend/jit/",
    "src/backend/libpq/",
    "src/backend/optimizer/",
    "src/backend/postmaster/",
    "src/backend/storage/buffer/",
    "src/backend/storage/ipc/",
    "src/backend/storage/lmgr/",
    "src/backend/tcop/",
    "src/backend/utils/activity/",
    "src/backend/utils/cache/plancache.c",
    "src/backend/utils/mmgr/",
    "src/backend/utils/resowner/",
    "src/backend/utils/time/",
    "src/bin/pg_dump/",
    "src/bin/pgbench/",
    "src/bin/psql/",
    "src/include/executor/",
    "src/include/jit/",
    "src/include/nodes/execnodes.h",
    "src/include/nodes/pathnodes.h",
    "src/include/optimizer/",
    "src/interfaces/",
    "src/test/",
    "src/tools/",
];

/// Files among those that choose where a row goes, or how an index is built.
const EXCEPTIONS: [&str; 4] =
    ["/bufmgr.c", "/execIndexing.c", "/nodeModifyTable.c", "/plan/planner.c"];

/// Of a tree in which nothing has been built yet. `options` are those that it will be built with.
pub fn digest(tree: &Path, options: &str) -> Result<String> {
    let mut hash = digest::of_text(options);
    for entry in WalkDir::new(tree).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path().strip_prefix(tree)?.to_string_lossy();
        let counts = ["src/", "contrib/", "configure"].iter().any(|start| path.starts_with(start))
            && !STORE_NOTHING.iter().any(|start| path.starts_with(start))
            || EXCEPTIONS.iter().any(|end| path.ends_with(end));
        if counts && entry.file_type().is_file() {
            let content = digest::of_encoded(&std::fs::read(entry.path())?);
            hash = digest::of_text(&format!("{hash} {content} {path}"));
        }
    }
    Ok(format!("{hash:016x}"))
}
