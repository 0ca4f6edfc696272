//! The admin token: from the environment, or else from a file that the first start makes.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::signature::Token;

pub const FILE: &str = "admin-token";

pub fn load_or_make(data_dir: &Path) -> anyhow::Result<Token> {
    if let Some(token) = std::env::var_os("HOOKWAL_TOKEN") {
        return checked(&token.to_string_lossy(), "HOOKWAL_TOKEN");
    }
    let path = data_dir.join(FILE);
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => make(&path),
        read => read,
    };
    let text = text.with_context(|| format!("cannot use {}", path.display()))?;
    tracing::info!("the admin token is in {}", path.display());
    checked(&text, &path.display().to_string())
}

/// Less what an editor or a shell leaves round it.
pub fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn checked(text: &str, origin: &str) -> anyhow::Result<Token> {
    let text = trimmed(text);
    ensure!(
        !text.is_empty(),
        "{origin} is empty; put a token there, or remove it to have one made"
    );
    Ok(Token::new(text))
}

/// By way of another name, so that a crash cannot leave half a token.
fn make(path: &Path) -> std::io::Result<String> {
    let (token, draft) = (Token::generate(), path.with_extension("new"));
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    writeln!(file, "{token}")?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    Ok(token)
}
