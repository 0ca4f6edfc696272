//! Errors name a place and a cause, and never repeat a value: any value may be a secret.

use std::fmt::{self, Display};
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    pub file: PathBuf,
    /// Counted from 1. `None` when the fault is with the file as a whole.
    pub line: Option<usize>,
    pub cause: String,
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file.display(), self.cause),
            None => write!(f, "{}: {}", self.file.display(), self.cause),
        }
    }
}

/// A cause at a byte offset of the file. Lines are counted only once something has failed.
pub struct Fault {
    pub offset: usize,
    pub cause: String,
}

/// A key of a spec that does not compile.
pub struct Invalid {
    /// Keys and list positions, outermost first.
    pub path: Vec<String>,
    pub cause: String,
}

impl Invalid {
    pub fn new(key: impl Display, cause: impl Into<String>) -> Self {
        Self { path: vec![key.to_string()], cause: cause.into() }
    }

    /// For a fault of the table itself, such as its name.
    pub fn whole(cause: impl Into<String>) -> Self {
        Self { path: Vec::new(), cause: cause.into() }
    }

    pub fn within(mut self, key: &str) -> Self {
        self.path.insert(0, key.into());
        self
    }
}

/// Parses a key's value, if it has one.
pub fn field<T>(
    key: &str,
    value: Option<impl AsRef<str>>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, Invalid> {
    value.map(|value| parse(value.as_ref()).map_err(|cause| Invalid::new(key, cause))).transpose()
}

/// Parses each item of a key's list, if it has one.
pub fn list<T>(
    key: &str,
    items: Option<Vec<impl AsRef<str>>>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<Vec<T>>, Invalid> {
    let Some(items) = items else { return Ok(None) };
    let mut parsed = Vec::with_capacity(items.len());
    for (at, item) in items.iter().enumerate() {
        parsed.push(parse(item.as_ref()).map_err(|cause| Invalid::new(at, cause).within(key))?);
    }
    Ok(Some(parsed))
}

pub fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&word, other);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)).then(b.cmp(a)))
}

/// Rewords serde's messages, which quote the offending value and do not suggest a key.
pub fn explain(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    if found.starts_with("unknown field") {
        let typed = found.split('`').nth(1).unwrap_or("");
        let known = nearest(typed, expected.split('`').skip(1).step_by(2)).unwrap_or("");
        return format!("unknown key; the nearest known key is `{known}`");
    }
    if found.starts_with("invalid type") || found.starts_with("invalid value") {
        return match expected {
            "a sequence" => "expected a list in square brackets".into(),
            "a map" => "expected a table".into(),
            _ => format!("expected {expected}"),
        };
    }
    message.into()
}
