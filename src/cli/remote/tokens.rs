//! `hookwal tokens`.

use anyhow::Result;
use serde_json::json;

use super::api::{Api, path};
use super::filters::Limit;
use super::listing::ListOr;
use crate::cli::output::{self, Format, text};

const COLUMNS: &[&str] = &["name", "scopes", "tenant", "created_at"];

pub type Arguments = ListOr<Action, Limit>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List them, newest first; the default
    List(Limit),
    /// Make one, and print it this once
    Create {
        name: String,
        /// What it may do, with commas between
        #[arg(long, required = true, value_delimiter = ',', value_parser = ["send", "read", "pull", "operate", "admin"])]
        scopes: Vec<String>,
        /// Bind it to this tenant's things
        #[arg(long)]
        tenant: Option<String>,
    },
    /// Revoke one at once
    Revoke { name: String },
}

pub async fn run(api: &Api, format: Format, arguments: Arguments) -> Result<()> {
    match arguments.action(Action::List)? {
        Action::List(limit) => format.list(limit.fetch(api, "tokens", "").await?, COLUMNS),
        Action::Create { name, scopes, tenant } => {
            let made = api
                .post("/tokens", &json!({"name": name, "scopes": scopes, "tenant": tenant}))
                .await?;
            format.show(&made, |made| output::line(text(&made["token"])))
        }
        Action::Revoke { name } => {
            api.delete(&path("tokens", &name)).await?;
            format.done(&name, "revoked")
        }
    }
}
