//! Plain data: ids, times, messages, attempts and the records of the log.

mod attempt;
mod id;
mod time;

pub use attempt::{Cause, Outcome};
pub use id::{DeliveryId, DestinationId, MessageId};
pub use time::Time;
