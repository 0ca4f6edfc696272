//! A named inbound URL.

use smol_str::SmolStr;

use super::error::{Invalid, field, list};
use super::spec::SourceSpec;
use super::value::{self, choice};
use crate::policy::Rate;
use crate::signature::{Token, Verifier};

/// The source of what `POST /relay` takes.
pub const API: &str = "api";
pub const BUILT_IN: [&str; 2] = [API, "hookwal"];

#[derive(Debug)]
pub struct Source {
    pub name: SmolStr,
    pub rate: Option<Rate>,
    pub verifier: Verifier,
}

#[derive(Clone, Copy)]
enum Scheme {
    Token,
    None,
}

impl SourceSpec {
    pub fn compile(self, name: &str) -> Result<Source, Invalid> {
        let refuse = |cause| Invalid { path: Vec::new(), cause };
        let name = value::name(name).map_err(refuse)?;
        if BUILT_IN.contains(&name.as_str()) {
            return Err(refuse("this name is reserved; choose another".into()));
        }
        let schemes = [("token", Scheme::Token), ("none", Scheme::None)];
        let scheme =
            field("verify", self.verify, |text| choice(text, &schemes))?.ok_or_else(|| {
                Invalid::new("verify", r#"needs `verify`: "token", or "none" to let anyone send"#)
            })?;
        let verifier = match (scheme, list("secrets", self.secrets, token)?) {
            (Scheme::None, None) => Verifier::None,
            (Scheme::None, Some(_)) => {
                let cause = r#"`verify = "none"` checks nothing; remove `secrets` or use "token""#;
                return Err(Invalid::new("secrets", cause));
            }
            (Scheme::Token, Some(tokens)) if !tokens.is_empty() => Verifier::Token(tokens),
            (Scheme::Token, _) => {
                return Err(Invalid::new("secrets", "needs `secrets`, a list of at least one"));
            }
        };
        Ok(Source { name, rate: field("rate", self.rate, value::parse_rate)?, verifier })
    }
}

/// Trimmed, because a secret read from a file often ends in a newline that no header can carry.
fn token(secret: &str) -> Result<Token, String> {
    match secret.trim() {
        "" => Err("a secret must not be empty".into()),
        secret => Ok(Token::new(secret)),
    }
}
