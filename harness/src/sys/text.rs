//! Bytes as text.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Always valid UTF-8: a byte-order mark names the encoding, and bytes that do not fit are replaced.
pub fn decoded(bytes: impl Read) -> impl Read {
    let mut decoder = DecodeReaderBytesBuilder::new();
    let decoder = decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true);
    decoder.build_with_buffer(bytes, vec![0; 1 << 16]).expect("the buffer is large enough")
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

#[cfg(test)]
mod tests {
    #[test]
    fn marked_and_legacy_files_open() {
        for (bytes, text) in [
            (&b"\xef\xbb\xbfa\xc3\xa9"[..], "a\u{e9}"),
            (b"\xff\xfea\0\xe9\0", "a\u{e9}"),
            (b"\xfe\xff\0a\0\xe9", "a\u{e9}"),
            (b"a\xe9b", "a\u{fffd}b"),
        ] {
            assert_eq!(std::io::read_to_string(super::decoded(bytes)).unwrap(), text);
        }
    }
}
