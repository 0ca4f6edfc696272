//! A split-block Bloom filter. Keys are digests already, so it hashes nothing; and blocks rise with
//! keys, so a sorted run writes its filter as a stream.

use super::Key;
use super::format::{BLOCK, scale};

/// Aligned, so that a test costs one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Block([u32; 8]);

impl Block {
    pub fn add(&mut self, probe: &Probe) {
        for (word, bit) in self.0.iter_mut().zip(probe.bits.0) {
            *word |= bit;
        }
    }

    pub fn encode(self) -> [[u8; 4]; 8] {
        self.0.map(u32::to_le_bytes)
    }

    pub fn decode(bytes: &[u8; BLOCK]) -> Self {
        Self(std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word])))
    }
}

/// A key's bits, worked out once for all filters.
pub struct Probe<'a> {
    key: &'a Key,
    bits: Block,
}

impl<'a> Probe<'a> {
    pub fn new(key: &'a Key) -> Self {
        Self { key, bits: Block(std::array::from_fn(|word| 1 << (key[8 + word] % 32))) }
    }
}

pub struct Filter(pub Vec<Block>);

impl Filter {
    pub fn may_hold(&self, probe: &Probe) -> bool {
        let block = &self.0[scale(probe.key, self.0.len() as u64) as usize];
        block.0.iter().zip(probe.bits.0).fold(0, |absent, (word, bit)| absent | bit & !word) == 0
    }
}
