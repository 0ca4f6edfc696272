//! The destination actors, and the registry that starts them when there is work.

mod actor;
mod alarms;
mod attempt;
mod body_room;
mod context;
mod registration;
mod registry;
mod report;
mod route;

pub use context::Context;
pub use registration::Registration;
pub use registry::Registry;
