//! What to send and when. Pure: no I/O and no clock, so all of it is tested in virtual time.

mod rules;

pub use rules::{Backoff, CircuitRules, Retry, Rules, StatusSet};
