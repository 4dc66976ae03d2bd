//! Hashes that are stored or shown. They are SipHash-1-3 with a key of zeros, and never change.

use siphasher::sip::SipHasher13;

pub fn of_text(text: &str) -> u64 {
    SipHasher13::new().hash(&[text.as_bytes(), &[0xff]].concat())
}

pub fn of_bytes(bytes: &[u8]) -> u64 {
    SipHasher13::new().hash(&[&(bytes.len() as u64).to_le_bytes(), bytes].concat())
}

/// Of bytes that already say where their parts end.
pub fn of_encoded(bytes: &[u8]) -> u64 {
    SipHasher13::new().hash(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_are_those_that_0_1_0_stored() {
        assert_eq!(of_text("SELECT 1"), 0x224d630126d8ca3f);
        assert_eq!(of_bytes(b"SELECT 1"), 0xd1caae1251612561);
    }
}
