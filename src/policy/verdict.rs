//! What the result of an attempt means.

use super::StatusSet;
use crate::model::{Cause, Outcome};

pub const GONE: Cause = Cause(410);

/// The outcome, and whether it counts toward the circuit.
pub fn classify(cause: Cause, retry_on: &StatusSet) -> (Outcome, bool) {
    match cause.status() {
        None if matches!(cause, Cause::BLOCKED | Cause::TEMPLATE) => (Outcome::Permanent, false),
        None if cause == Cause::UNSUCCESSFUL => (Outcome::Retryable, false),
        None => (Outcome::Retryable, true),
        Some(200..=299) => (Outcome::Delivered, false),
        Some(status) if retry_on.contains(status) => (Outcome::Retryable, true),
        // 410 pauses the destination instead.
        Some(status) if blames_message(status) || cause == GONE => (Outcome::Permanent, false),
        Some(_) => (Outcome::Permanent, true),
    }
}

/// Whether a status finds fault with the message, so that sending it again cannot help.
pub fn blames_message(status: u16) -> bool {
    matches!(status, 400 | 409 | 413 | 415 | 422)
}

/// Whether the receiver says that it has too much to do.
pub fn is_overload(cause: Cause) -> bool {
    matches!(cause.status(), Some(429 | 503))
}
