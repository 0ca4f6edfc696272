//! The HTTP front end.

mod access;
mod app;
mod body;
mod entrances;
mod error;
mod listener;
mod receipt;
mod routes;

pub use access::Access;
pub use app::App;
pub use listener::serve;
