//! `hookwal messages`.

use std::io::IsTerminal;

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, path};
use super::filters::Search;
use super::listing::ListOr;
use super::{deliveries, send};
use crate::cli::output::{self, Format};

const COLUMNS: &[&str] = &["id", "accepted_at", "source", "type", "tenant", "statuses"];

pub type Arguments = ListOr<Action, Search>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Search, newest first; the default
    List(Box<Search>),
    /// Show one, with its headers and deliveries
    Show { id: String },
    /// Print its body, byte for byte unless to a terminal
    Body { id: String },
    /// Make new deliveries of it
    Replay {
        id: String,
        /// The one destination [default: today's routing]
        #[arg(long, value_name = "NAME")]
        to: Option<String>,
    },
    /// Cancel its deliveries, and erase its body, headers and responses for good
    Erase { id: String },
}

pub async fn run(api: &Api, format: Format, arguments: Arguments) -> Result<()> {
    let message = |id: &str| path("messages", id);
    match arguments.action(|search| Action::List(search.into()))? {
        Action::List(search) => search.show(api, format, "messages", COLUMNS).await,
        Action::Show { id } => format.show(&api.get(&message(&id)).await?, show),
        Action::Body { id } => {
            let body = api.bytes(api.stream(&(message(&id) + "/body")).await?).await?;
            match std::io::stdout().is_terminal() {
                true => String::from_utf8_lossy(&body)
                    .lines()
                    .map(output::plain)
                    .try_for_each(output::line),
                false => output::bytes(&body),
            }
        }
        Action::Replay { id, to } => {
            let receipt = api.post(&(message(&id) + "/replay"), &json!({"to": to})).await?;
            format.show(&receipt, send::show_receipt)
        }
        Action::Erase { id } => {
            api.delete(&message(&id)).await?;
            format.done(&id, "erased")
        }
    }
}

fn show(message: &Value) -> Result<()> {
    let more = ["key", "idempotency_key", "correlation_id", "size", "erased"];
    output::fields(message, &[COLUMNS, &more].concat())?;
    let headers = message["headers"].as_object().into_iter().flatten();
    let headers = headers.map(|(name, value)| json!({"header": name, "value": value})).collect();
    output::section(&headers, &["header", "value"])?;
    output::section(&message["deliveries"], deliveries::COLUMNS)?;
    output::section(&message["not_matched"], &["destination", "reason"])
}
