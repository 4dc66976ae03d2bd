//! Puts a cluster's files back as a copy of them has them.
//!
//! A short run changes few files, and few pages of those, so only these are written.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

const PAGE: usize = 8192;
const CHUNK: usize = 32 * PAGE;

/// `snapshot` was made by `copy`, which keeps owners and times of change. `recycles` is the
/// server's `wal_recycle`.
pub fn restore(
    snapshot: &Path,
    data: &Path,
    recycles: bool,
    copy: fn(&Path, &Path) -> Result<()>,
) -> Result<()> {
    for entry in fs::read_dir(data)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        let kept = snapshot.join(entry.file_name()).symlink_metadata();
        match kept.is_ok_and(|kept| kept.file_type() == kind) {
            true => {}
            false if kind.is_dir() => fs::remove_dir_all(path)?,
            // They serve as recycled ones. A server that has run for a while makes no new segments.
            false if recycles && is_wal_segment(&path) => {}
            false => fs::remove_file(path)?,
        }
    }
    for entry in fs::read_dir(snapshot)? {
        let entry = entry?;
        let (from, to, kept) = (entry.path(), data.join(entry.file_name()), entry.metadata()?);
        match to.symlink_metadata() {
            Err(_) => copy(&from, &to)?,
            Ok(_) if kept.is_dir() => restore(&from, &to, recycles, copy)?,
            Ok(now) if kept.is_file() && stamp(&now) != stamp(&kept) => mend(&from, &to, &kept)?,
            Ok(_) => {}
        }
    }
    Ok(())
}

fn stamp(file: &Metadata) -> impl PartialEq {
    (file.len(), file.modified().ok())
}

fn is_wal_segment(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    path.parent().is_some_and(|folder| folder.ends_with("pg_wal"))
        && name.len() == 24
        && name.iter().all(u8::is_ascii_hexdigit)
}

fn mend(from: &Path, to: &Path, kept: &Metadata) -> Result<()> {
    let (mut source, mut file) =
        (File::open(from)?, File::options().read(true).write(true).open(to)?);
    file.set_len(kept.len())?;
    let (mut right, mut now) = (vec![0; CHUNK], vec![0; CHUNK]);
    for start in (0..kept.len()).step_by(CHUNK) {
        let length = (kept.len() - start).min(CHUNK as u64) as usize;
        source.read_exact(&mut right[..length])?;
        file.read_exact(&mut now[..length])?;
        let pages = right[..length].chunks(PAGE).zip(now[..length].chunks(PAGE));
        for (page, (right, _)) in pages.enumerate().filter(|(_, (right, now))| right != now) {
            file.write_all_at(right, start + (page * PAGE) as u64)?;
        }
    }
    Ok(file.set_modified(kept.modified()?)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::path::PathBuf;
    use std::time::SystemTime;

    use super::*;

    fn copy(from: &Path, to: &Path) -> Result<()> {
        assert!(std::process::Command::new("cp").arg("-a").args([from, to]).status()?.success());
        Ok(())
    }

    fn contents(root: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
        paths.map(|path| (path.strip_prefix(root).unwrap().into(), fs::read(&path).ok())).collect()
    }

    #[test]
    fn whatever_was_changed_is_undone_but_for_new_wal_segments() {
        let mut rng = fastrand::Rng::with_seed(14);
        let folder = tempfile::tempdir().unwrap();
        let [data, snapshot] = ["data", "snapshot"].map(|name| folder.path().join(name));
        let name = |rng: &mut fastrand::Rng| data.join(format!("{}/{}", rng.u8(..3), rng.u8(..4)));
        let write = |rng: &mut fastrand::Rng| {
            let path = name(rng);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            let file = File::options().create(true).truncate(false).write(true).open(path).unwrap();
            file.write_all_at(&[rng.u8(1..); 9000], rng.u64(..3 * CHUNK as u64)).unwrap();
            if rng.u8(..4) == 0 {
                file.set_len(rng.u64(..CHUNK as u64)).unwrap();
            }
            file
        };
        (0..8).for_each(|_| write(&mut rng).set_modified(SystemTime::UNIX_EPOCH).unwrap());
        fs::create_dir(data.join("pg_wal")).unwrap();
        copy(&data, &snapshot).unwrap();
        let segment = Path::new("pg_wal/00000001000000000000000A");
        let mut expected = contents(&snapshot);
        expected.insert(segment.into(), Some(vec![1]));
        fs::write(data.join(segment), [1]).unwrap();
        for _ in 0..30 {
            (0..3).for_each(|_| drop(write(&mut rng)));
            _ = fs::remove_file(name(&mut rng));
            _ = fs::remove_dir_all(data.join(rng.u8(..9).to_string()));
            fs::write(data.join("pg_wal/xlogtemp.1"), []).unwrap();
            restore(&snapshot, &data, true, copy).unwrap();
            assert!(contents(&data) == expected);
        }
        restore(&snapshot, &data, false, copy).unwrap();
        assert!(contents(&data) == contents(&snapshot));
    }
}
