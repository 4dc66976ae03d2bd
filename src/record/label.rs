//! Short text of a fixed size, for shared memory.

/// Printable ASCII padded with zero bytes, so that it is valid in every server encoding.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Padded<const N: usize>([u8; N]);

pub type Label = Padded<48>;

pub fn printable(byte: u8) -> u8 {
    if matches!(byte, b' '..=b'~') { byte } else { b'?' }
}

impl<const N: usize> Padded<N> {
    pub const BYTES: usize = N;
    pub const EMPTY: Self = Self([0; N]);

    /// Cuts `text` to fit. Any other byte than printable ASCII becomes `?`.
    pub fn new(text: &[u8]) -> Self {
        let mut label = Self::EMPTY;
        for (to, &from) in label.0.iter_mut().zip(text) {
            *to = printable(from);
        }
        label
    }

    pub fn padded(&self) -> &[u8; N] {
        &self.0
    }

    pub fn text(&self) -> String {
        self.0.iter().take_while(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect()
    }

    /// The last word, which for a statement is its hash.
    pub fn hash(&self) -> String {
        self.text().rsplit(' ').next().unwrap_or_default().into()
    }
}
