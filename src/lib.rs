//! Hookwal, a webhook relay. `docs/architecture.md` says how the folders fit together.

pub mod config;

pub mod egress;

pub mod model;

pub mod observe;

pub mod policy;

pub mod signature;
