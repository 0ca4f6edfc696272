//! Where and how a relay is run.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::Process;

#[derive(Clone)]
pub struct Host {
    pub binary: PathBuf,
    /// The cores that the relay may use, if it is confined.
    pub cores: Option<Vec<usize>>,
    /// Scratch folders are made in this one.
    pub folder: PathBuf,
}

impl Host {
    pub fn scratch(&self) -> Result<Rc<TempDir>> {
        let scratch = TempDir::with_prefix_in("hookwal-bench-", &self.folder);
        Ok(Rc::new(
            scratch
                .with_context(|| format!("cannot make a folder in {}", self.folder.display()))?,
        ))
    }

    pub fn command(&self) -> Result<Command> {
        let binary = fs::canonicalize(&self.binary)
            .with_context(|| format!("cannot find the binary {}", self.binary.display()))?;
        Ok(match &self.cores {
            Some(cores) => Process::command(cores, binary),
            None => Command::new(binary),
        })
    }
}

impl AsRef<Host> for Host {
    fn as_ref(&self) -> &Host {
        self
    }
}
