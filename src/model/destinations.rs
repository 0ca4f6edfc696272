//! Reads a list of destinations without reserving the length that it claims, as `SmallVec` would.

use std::fmt;

use serde::de::{Deserializer, SeqAccess, Visitor};

use super::Destinations;

pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Destinations, D::Error> {
    deserializer.deserialize_seq(OneByOne)
}

struct OneByOne;

impl<'de> Visitor<'de> for OneByOne {
    type Value = Destinations;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of destinations")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Destinations, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect()
    }
}
