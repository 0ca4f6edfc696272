//! What a source's verifier is made from, and what can be wrong with that.

use std::time::Duration;

use super::scheme::Scheme;
use super::token::Token;

/// Not `Debug`: it holds secrets.
#[derive(Default)]
pub struct Setup {
    pub secrets: Vec<String>,
    pub tolerance: Option<Duration>,
    pub endpoint_id: Option<String>,
    pub verify_token: Option<Token>,
    pub scheme: Option<Scheme>,
}

#[derive(Debug)]
pub enum BadSetup {
    /// The place of a secret in the list, and what was expected of it.
    Secret(usize, &'static str),
    /// A key, and what is wrong with it.
    Key(&'static str, &'static str),
}

pub(super) fn parse_each<T>(
    secrets: &[String],
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, BadSetup> {
    let each = secrets.iter().enumerate();
    each.map(|(at, secret)| parse(secret).ok_or(BadSetup::Secret(at, expected))).collect()
}
