//! From a request to the drafts that the journal stores.

mod envelope;
mod inbound;
mod message;
mod rejection;

pub use envelope::{Enveloped, from_envelopes};
pub use inbound::from_source;
pub use message::Intake;
pub use rejection::{Code, Rejection};
