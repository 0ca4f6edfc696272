//! Why filters failed on a message. A reason may quote the body, so it is kept in the blob's head.

use std::fmt::Write;

use super::Head;
use crate::model::DestinationId;

/// Further dead letters of the same message show only their cause.
const MAX_BYTES: usize = 32 << 10;

/// A line for each destination: its id in hexadecimal, a space, and the reason.
#[derive(Default)]
pub struct Reasons(String);

impl Reasons {
    pub fn add(&mut self, destination: DestinationId, reason: &str) {
        if self.0.len() < MAX_BYTES {
            writeln!(self.0, "{:x} {reason}", destination.0).expect("writing to memory works");
        }
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

impl<'a> Head<'a> {
    /// Why the delivery to this destination began as a dead letter.
    pub fn reason(&self, destination: DestinationId) -> Option<&'a str> {
        let id = format!("{:x} ", destination.0);
        self.label_failure.or(self.filter_failures.lines().find_map(|line| line.strip_prefix(&id)))
    }
}
