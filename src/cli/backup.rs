//! `hookwal backup`.

use std::path::PathBuf;

use super::place::Place;
use super::progress::with_bar;
use super::{admin_token, log_tools, output};
use crate::store::tools::{self, Source};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// A new or empty folder
    #[arg(value_name = "DEST")]
    destination: PathBuf,
}

pub fn run(Arguments { place, destination }: Arguments) -> anyhow::Result<()> {
    let (_, data_dir, settings) = log_tools::prepare(&place)?;
    let verdict = with_bar(|bar| {
        let source = Source::observe(&data_dir, bar)?;
        tools::backup(source, &[admin_token::FILE], &destination, settings)
    })?;
    output::line(format_args!("{verdict}the backup is in {}", destination.display()))
}
