//! Changes to files that know their formats well enough to make the checksums right again.

use std::ops::Range;

use crc32fast::hash;
use fastrand::Rng;

/// Overwrites a few bytes, mostly with what makes an extreme length or count.
pub fn scribble(rng: &mut Rng, bytes: &mut [u8]) {
    for _ in 0..rng.usize(1..=2) {
        let value = match rng.u8(..4) {
            0 => 0,
            1 => u64::MAX,
            2 => 1 << rng.u8(..64),
            _ => rng.u64(..) >> rng.u8(..64),
        }
        .to_le_bytes();
        let patch = match rng.u8(..5) {
            0 => vec![rng.u8(..)],
            1 => value[..4].to_vec(),
            2 => value.to_vec(),
            // How bincode begins an integer of four bytes, and of eight.
            3 => [&[252], &value[..4]].concat(),
            _ => [&[253], &value[..]].concat(),
        };
        let start = rng.usize(..bytes.len());
        bytes[start..].iter_mut().zip(patch).for_each(|(byte, new)| *byte = new);
    }
}

/// What a failing disk or a careless hand does.
pub fn damage(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let start = if rng.u8(..4) == 0 { 0 } else { rng.usize(..bytes.len()) };
    let end = bytes.len().min(start + rng.usize(1..600));
    match rng.u8(..5) {
        0 => bytes.truncate(start),
        1 => bytes[start..end].fill(0),
        2 => bytes.copy_within(..end - start, start),
        _ => scribble(rng, &mut bytes[start..end]),
    }
}

/// A part of a file, with a checksum at `at` over `prefix` and the part, continued from `start`.
pub struct Part {
    pub bytes: Range<usize>,
    at: usize,
    prefix: Vec<u8>,
    start: u32,
}

impl Part {
    fn followed_by_checksum(bytes: Range<usize>, prefix: &[u8]) -> Self {
        Self { at: bytes.end, bytes, prefix: prefix.into(), start: 0 }
    }

    pub fn seal(&self, file: &mut [u8]) {
        let start = if self.prefix.is_empty() { self.start } else { hash(&self.prefix) };
        let mut hasher = crc32fast::Hasher::new_with_initial(start);
        hasher.update(&file[self.bytes.clone()]);
        file[self.at..][..4].copy_from_slice(&hasher.finalize().to_le_bytes());
    }
}

/// The checksummed parts of a sound file, its header first.
pub fn parts(name: &str, file: &[u8]) -> Vec<Part> {
    let number = |at: usize| u32::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
    let mut parts = Vec::new();
    if name.ends_with(".wal") {
        parts.push(Part::followed_by_checksum(0..44, &[]));
        let mut at = 56;
        while at < file.len() {
            let prefix = [&file[16..24], &(at as u32).to_le_bytes()].concat();
            parts.push(Part::followed_by_checksum(at..at + 32, &prefix));
            at += 36 + number(at + 12) + number(at + 16);
        }
    } else if name.ends_with(".keys") {
        parts.push(Part::followed_by_checksum(0..88, &[0; 8]));
        for at in (1024..file.len()).step_by(1024) {
            let page = Part::followed_by_checksum(at..at + 1020, &(at as u64).to_le_bytes());
            parts.push(page);
        }
    } else {
        let mut at = 16;
        while at < file.len() {
            let bytes = at + 8..at + 8 + number(at);
            parts.push(Part { bytes, at: at + 4, prefix: Vec::new(), start: at as u32 });
            at += 8 + number(at);
        }
    }
    parts
}
