//! The HTTP front end.

mod access;
mod app;
mod body;
mod entrances;
mod error;
mod forwarding;
mod listener;
mod receipt;
mod routes;
mod throttle;

pub use access::Access;
pub use app::App;
pub use listener::{Port, Role, serve};
