//! Hookwal, a webhook relay. `docs/architecture.md` says how the folders fit together.

mod api;
pub mod cli;
mod config;
mod dispatch;
mod egress;
mod expr;
mod ingest;
mod model;
mod observe;
mod policy;
mod relay;
mod signature;
mod store;
mod tls;
