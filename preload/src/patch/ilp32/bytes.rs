//! Bytes to put over code.

pub struct Patch {
    pub address: u32,
    pub bytes: [u8; 12],
    pub length: usize,
}

impl Patch {
    pub fn new(address: u32, code: &[u8]) -> Self {
        let mut bytes = [0; 12];
        bytes[..code.len()].copy_from_slice(code);
        Self { address, bytes, length: code.len() }
    }

    pub fn end(&self) -> u64 {
        u64::from(self.address) + self.length as u64
    }
}
