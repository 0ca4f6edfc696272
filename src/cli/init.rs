//! `hookwal init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::output;
use super::place::CONFIG_FILE;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write, which must not exist
    #[arg(default_value = CONFIG_FILE)]
    file: PathBuf,
}

pub fn run(Arguments { file }: Arguments) -> Result<()> {
    let name = file.display();
    let written =
        File::create_new(&file).and_then(|mut file| file.write_all(include_bytes!("init.toml")));
    if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        bail!("{name} exists, and is left as it is; name another file");
    }
    written.with_context(|| format!("cannot write {name}"))?;
    output::line(format_args!("Wrote {name}. Edit it, then run `hookwal serve --config {name}`."))
}
