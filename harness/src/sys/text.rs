//! Bytes as text.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8 without a byte-order mark. UTF-16 is known by its mark, and other bytes pass as they are.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes)
}

/// The lines that a program printed. What is not UTF-8 is replaced.
pub fn lines(bytes: impl Read) -> impl Iterator<Item = String> {
    let lines = BufReader::new(bytes).split(b'\n').map_while(Result::ok);
    lines.map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// The last `bytes` of a file. It leaves alone the offset, which a writer may share.
pub fn tail(file: &File, bytes: u64) -> Result<String> {
    let length = file.metadata()?.len();
    let mut tail = vec![0; length.min(bytes) as usize];
    file.read_exact_at(&mut tail, length.saturating_sub(bytes))?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}
