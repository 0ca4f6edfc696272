//! `hookwal export`.

use anyhow::{Context, Result};

use super::api::Api;
use super::filters::{self, Filters};
use crate::cli::output::{self, Format};

const LISTS: [&str; 8] = [
    "messages",
    "deliveries",
    "dead-letters",
    "error-groups",
    "destinations",
    "sources",
    "jobs",
    "audit",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// What to export
    #[arg(value_parser = LISTS, default_value = "messages")]
    list: String,
    #[command(flatten)]
    filters: Filters,
}

pub async fn run(api: &Api, _: Format, Arguments { list, filters }: Arguments) -> Result<()> {
    let mut lines =
        api.stream(&format!("/{list}?{}format=jsonl", filters::query(&filters)?)).await?;
    while let Some(chunk) = api.chunk(&mut lines).await.context("the export is incomplete")? {
        output::bytes(&chunk)?;
    }
    Ok(())
}
