//! A command that lists, unless it is given another action.

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::cli::exit::Exit;

#[derive(Args)]
pub struct ListOr<A: Subcommand, F: Args> {
    #[command(subcommand)]
    action: Option<A>,
    #[command(flatten)]
    flags: F,
}

impl<A: Subcommand, F: Args + Default + PartialEq> ListOr<A, F> {
    /// Clap takes the list's flags before any action, which would then run without them.
    pub fn action(self, list: impl FnOnce(F) -> A) -> Result<A> {
        match self.action {
            None => Ok(list(self.flags)),
            Some(action) if self.flags == F::default() => Ok(action),
            Some(_) => Err(Exit::Usage.because("put filters and limits after the action's name")),
        }
    }
}
