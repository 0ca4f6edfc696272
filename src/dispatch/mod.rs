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

pub use attempt::Outgoing;
pub use context::Context;
pub use pulling::{Claim, Pull, Word};
pub use registration::Registration;
pub use registry::Registry;
