//! Short text of a fixed size, for shared memory.

/// Printable ASCII padded with zero bytes, so that it is valid in every server encoding.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Label([u8; Label::BYTES]);

impl Label {
    pub const BYTES: usize = 48;
    pub const EMPTY: Self = Self([0; Self::BYTES]);

    /// Cuts `text` to fit. Any other byte than printable ASCII becomes `?`.
    pub fn new(text: &[u8]) -> Self {
        let mut label = Self::EMPTY;
        for (to, &from) in label.0.iter_mut().zip(text) {
            *to = if matches!(from, b' '..=b'~') { from } else { b'?' };
        }
        label
    }

    pub fn padded(&self) -> &[u8; Self::BYTES] {
        &self.0
    }

    pub fn text(&self) -> String {
        self.0.iter().take_while(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect()
    }
}
