//! Waiting for something to come back, with one remark when it goes and one when it returns.

use std::time::Duration;

use anyhow::Result;

use crate::cli::exit::Exit;
use crate::cli::output;

pub const PAUSE: Duration = Duration::from_millis(500);

/// Tries until the step works, or fails in a way that waiting does not mend.
pub async fn ride_out<T>(step: impl AsyncFn() -> Result<T>) -> Result<T> {
    let mut has_failed = false;
    loop {
        match step().await {
            Err(error) if Exit::of(&error) == Exit::Unavailable => {
                if !std::mem::replace(&mut has_failed, true) {
                    output::note(format_args!("{error:#}; waiting for it"));
                }
                tokio::time::sleep(PAUSE).await;
            }
            done => {
                if has_failed && done.is_ok() {
                    output::note("it is back");
                }
                return done;
            }
        }
    }
}
