//! Tasks whose failure ends the process.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

/// Runs a task that the relay cannot do without. If it fails the process ends, so that a restart
/// replays the log: the alternative is a queue that is silently gone.
pub fn spawn_vital(
    what: &'static str,
    task: impl Future<Output = Result<(), String>> + Send + 'static,
) -> tokio::task::JoinHandle<()> {
    tokio::spawn(AssertUnwindSafe(task).catch_unwind().map(move |ended| {
        if let Err(why) = ended.unwrap_or_else(|_| Err("it panicked".into())) {
            eprintln!("error: stopping, because {what} failed: {why}");
            std::process::exit(1);
        }
    }))
}
