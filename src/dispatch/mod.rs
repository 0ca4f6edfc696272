//! The destination actors, and the registry that starts them when there is work.

mod actor;
mod alarms;
mod attempt;
mod body_room;
mod context;
mod pulling;
mod registration;
mod registry;
mod report;
mod route;
mod shaping;
mod worker;

pub use attempt::Outgoing;
pub use context::Context;
pub use registration::Registration;
pub use registry::Registry;
pub use worker::{Claim, Pull, Word};
