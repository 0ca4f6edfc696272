//! JSON that is given on the command line, in a file or on standard input.

use std::{fs, io};

use anyhow::{Context, Result};
use serde_json::value::RawValue;

/// `@FILE` reads a file, and `-` standard input. The value keeps its exact bytes.
pub fn json(argument: &str) -> Result<Box<RawValue>> {
    let text = match (argument, argument.strip_prefix('@')) {
        ("-", _) => io::read_to_string(io::stdin()).context("cannot read standard input")?,
        (_, Some(file)) => {
            fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?
        }
        (text, None) => text.to_owned(),
    };
    RawValue::from_string(text.trim_start_matches('\u{feff}').into())
        .context(r#"expected JSON such as '{"id": 7}', @FILE, or - for standard input"#)
}
