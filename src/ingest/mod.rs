//! From a request to the drafts that the journal stores.

mod envelope;
mod inbound;
mod json;
mod message;
mod rejection;

pub use envelope::{Envelope, Enveloped, from_envelopes};
pub use inbound::{from_source, screen};
pub use json::parse_json;
pub use message::Intake;
pub use rejection::{Code, Rejection};
