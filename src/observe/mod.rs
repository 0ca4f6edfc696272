//! What the relay tells the outside: metrics, the attempt log and the event feed.

mod attempt_log;
mod events;
mod metrics;
mod vital;

pub use attempt_log::{AttemptLine, AttemptLogger};
pub use events::{Events, Update};
pub use metrics::{AttemptCounters, Metrics};
pub use vital::spawn_vital;
