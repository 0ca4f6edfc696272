//! The store on PostgreSQL. It stands behind the same trait as a directory, so the log, its
//! checkpoints and the key files are the same code and the same bytes in both. PostgreSQL does the
//! replication and the arbitration: one row is the lease, and every write is conditional on it.

mod connect;
mod disk;
mod lease;
mod recent;
mod schema;

pub use connect::Database;
pub use lease::{Cluster, Tenure, View};
