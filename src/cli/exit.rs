//! Exit codes that a script can tell apart.

use std::process::ExitCode;

use super::output::{self, ClosedPipe};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Failed = 1,
    /// As clap has it.
    Usage = 2,
    /// The relay is out of reach, not ready or busy, so a later try may work.
    Unavailable = 3,
    Denied = 4,
    NotFound = 5,
    /// The request was taken, but the work did not end well.
    Unfinished = 6,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    exit: Exit,
    message: String,
}

impl Exit {
    /// The message may quote what a stranger wrote, so it is made plain.
    pub fn because(self, message: impl AsRef<str>) -> anyhow::Error {
        Failure { exit: self, message: output::plain(message.as_ref()) }.into()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Failure>().map_or(Self::Failed, |failure| failure.exit)
    }
}

pub fn report(done: anyhow::Result<()>) -> ExitCode {
    match done {
        Err(error) if !error.is::<ClosedPipe>() => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::from(Exit::of(&error) as u8)
        }
        _ => ExitCode::SUCCESS,
    }
}
