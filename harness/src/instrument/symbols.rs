//! Names the addresses of a process that has ended, from the list of what it had mapped.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};

/// A function, or just its file where that has no name for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: String,
    pub function: Option<String>,
}

/// A file's functions, by where they lie in it.
type Functions = Vec<(Range<u64>, String)>;

#[derive(Default)]
pub struct Symbols {
    /// Addresses, with the offset and the path of the file that is there.
    mappings: Vec<(Range<u64>, u64, String)>,
    files: HashMap<String, Functions>,
}

fn functions(path: &str) -> Option<Functions> {
    let bytes = std::fs::read(path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let code = file
        .symbols()
        .chain(file.dynamic_symbols())
        .filter(|s| s.kind() == SymbolKind::Text && s.size() > 0);
    let mut all = Vec::from_iter(code.filter_map(|symbol| {
        let at = symbol.address();
        let segment =
            file.segments().find(|s| (s.address()..s.address() + s.size()).contains(&at))?;
        let start = at - segment.address() + segment.file_range().0;
        Some((start..start + symbol.size(), symbol.name().ok()?.to_owned()))
    }));
    all.sort_by_key(|(range, _)| range.start);
    Some(all)
}

fn readable(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let plain = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let plain = plain.and_then(|parsed| parsed.demangle(&options).ok());
    format!("{:.100}", plain.as_deref().or(symbol.split('.').next()).unwrap_or(symbol))
}

impl Symbols {
    /// Takes the lines of `/proc/PID/maps`, in place of those of another process.
    pub fn map(&mut self, lines: &str) {
        let mapping = |line: &str| {
            let (mut fields, hex) = (line.split(' '), |text| u64::from_str_radix(text, 16).ok());
            let ((start, end), offset) = (fields.next()?.split_once('-')?, fields.nth(1)?);
            Some((hex(start)?..hex(end)?, hex(offset)?, line[line.find('/')?..].to_owned()))
        };
        self.mappings = lines.lines().filter_map(mapping).collect();
    }

    /// Of a return address.
    pub fn place(&mut self, address: u64) -> Option<Place> {
        let call = address.checked_sub(1)?;
        let (range, offset, path) =
            self.mappings.iter().find(|mapping| mapping.0.contains(&call))?;
        let all =
            self.files.entry(path.clone()).or_insert_with(|| functions(path).unwrap_or_default());
        let at = call - range.start + offset;
        let found = all[..all.partition_point(|(range, _)| range.start <= at)].last();
        Some(Place {
            file: path.rsplit('/').next()?.into(),
            function: found
                .filter(|(range, _)| range.contains(&at))
                .map(|(_, name)| readable(name)),
        })
    }
}
