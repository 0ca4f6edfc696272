//! Plain data: ids, times, attempts and the records of the log.

mod account;
mod attempt;
mod destinations;
mod id;
mod record;
mod time;

pub use account::Account;
pub use attempt::{Cause, Outcome, Status};
pub use id::{DeliveryId, DestinationId, MessageId};
pub use record::{
    Accepted, Attempt, Change, CircuitState, Destinations, Erasure, Fingerprint, Location, Next,
    Record, Stamp, Transition, Wait,
};
pub use time::Time;
