//! What all of TLS's users share: whom a client trusts, and reading PEM.

pub mod client;
pub mod pem;
