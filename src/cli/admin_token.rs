//! The admin token: from the environment, or else from a file that the first start makes.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::signature::Token;

pub const FILE: &str = "admin-token";

pub fn from_environment() -> anyhow::Result<Option<String>> {
    std::env::var_os("HOOKWAL_TOKEN")
        .map(|token| checked(&token.to_string_lossy(), "HOOKWAL_TOKEN"))
        .transpose()
}

/// None if there is no file, as with the demo.
pub fn read(data_dir: &Path) -> anyhow::Result<Option<String>> {
    let path = data_dir.join(FILE);
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    checked(&text, &path.display().to_string()).map(Some)
}

/// Makes the file if there is none.
pub fn stored(data_dir: &Path) -> anyhow::Result<String> {
    if let Some(token) = read(data_dir)? {
        return Ok(token);
    }
    let path = data_dir.join(FILE);
    write(&path, Token::generate()).with_context(|| format!("cannot write {}", path.display()))
}

/// Puts the cluster's token in the file. True if that changed it.
pub fn adopt(data_dir: &Path, token: &str) -> anyhow::Result<bool> {
    if stored(data_dir)? == token {
        return Ok(false);
    }
    write(&data_dir.join(FILE), token.into()).context("cannot store the cluster's admin token")?;
    Ok(true)
}

/// Less what an editor or a shell leaves round it.
pub fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn checked(text: &str, origin: &str) -> anyhow::Result<String> {
    let text = trimmed(text);
    ensure!(
        !text.is_empty(),
        "{origin} is empty; put a token there, or remove it to have one made"
    );
    // No header could carry it, so nobody could get in.
    ensure!(
        !text.contains(char::is_control),
        "{origin} has a line break or control character; it must be the token alone, in UTF-8"
    );
    Ok(text.into())
}

/// By way of another name, so that a crash cannot leave half a token.
fn write(path: &Path, token: String) -> std::io::Result<String> {
    let draft = path.with_extension("new");
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    writeln!(file, "{token}")?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    Ok(token)
}
