//! Logs on disk, and the capture file.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use benchprobe_capture::{Error, Note, Options, Reading, read};

use crate::{CSV, JSON, STDERR, capture, sent, units};

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    fs::write(folder.join(name), bytes).unwrap();
    folder.join(name)
}

fn open(paths: &[&Path]) -> Result<Reading, Error> {
    read(&Vec::from_iter(paths.iter().map(PathBuf::from)), &Options::default(), &|_| ())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(text.as_bytes()).and_then(|()| packer.finish()).unwrap()
}

#[test]
fn rotated_files_are_read_oldest_first_and_a_transaction_may_span_them() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "pg.log", sent(["COMMIT"]).replace("10:00", "11:00"));
    write(folder.path(), "pg.log.1.gz", gzip(&sent(["BEGIN", "DELETE FROM t"])));
    let notes = write(folder.path(), "notes.txt", "nothing");
    let found = open(&[folder.path()]).unwrap();
    assert_eq!(units(&found.capture), ["BEGIN | DELETE FROM t | COMMIT"]);
    assert_eq!(found.notes, [Note::NoLog(notes)]);
}

#[test]
fn one_log_in_three_forms_is_counted_once() {
    let folder = tempfile::tempdir().unwrap();
    let forms = [("a.log", STDERR), ("a.csv", CSV), ("a.json", JSON)];
    let [log, csv, json] = forms.map(|(name, text)| write(folder.path(), name, text));
    for paths in [&[folder.path()][..], &[&log, &csv, &json, &csv]] {
        assert_eq!(open(paths).unwrap().capture.counts, capture(CSV).counts);
    }
}

#[test]
fn utf16_is_read_a_cut_gzip_as_far_as_it_goes_and_other_packers_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let one = |bytes: &[u8]| open(&[&write(folder.path(), "log", bytes)]);
    let wide =
        Vec::from_iter(format!("\u{feff}{STDERR}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(one(&wide).unwrap().capture, capture(STDERR));
    let packed = gzip(STDERR);
    assert!(matches!(one(&packed[..packed.len() - 30]).unwrap().notes[..], [Note::Cut(_)]));
    assert!(one(b"BZh91AY").unwrap_err().to_string().contains("bzcat"));
}

#[test]
fn the_capture_file_is_private_opens_whole_and_replaces_only_its_own_kind() {
    let folder = tempfile::tempdir().unwrap();
    let (found, path) = (capture(STDERR), write(folder.path(), "capture", ""));
    for _ in 0..2 {
        found.save(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(open(&[&path]).unwrap().capture, found);
    }
    let log = write(folder.path(), "log", STDERR);
    assert!(matches!(found.save(&log), Err(Error::Occupied(_))));
    assert!(matches!(open(&[&log, &path]), Err(Error::Mixed(_))));

    let text = fs::read_to_string(&path).unwrap();
    let changed = |old, new| open(&[&write(folder.path(), "changed", text.replace(old, new))]);
    assert!(matches!(changed("capture\":1", "capture\":2"), Err(Error::Newer(_, 2))));
    assert!(matches!(changed("\"session\":0", "\"session\":99"), Err(Error::Damaged(_))));
    let error = changed("\"simple\"", "\"MARKED\"").unwrap_err();
    assert!(!format!("{error} {error:?}").contains("MARKED"));
}
