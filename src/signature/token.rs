//! Shared secrets that a client shows as they are.

use std::fmt;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

/// Kept as a digest, so that comparing takes the same time whatever the secret's length.
#[derive(Clone)]
pub struct Token([u8; 32]);

impl Token {
    pub fn new(secret: &str) -> Self {
        let hash = digest(&SHA256, secret.as_bytes());
        Self(hash.as_ref().try_into().expect("SHA-256 gives 32 bytes"))
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        verify_slices_are_equal(&self.0, digest(&SHA256, offered).as_ref()).is_ok()
    }

    /// A new secret that needs no escaping in a URL or a shell.
    pub fn generate() -> String {
        HEXLOWER.encode(&super::random_bytes())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// The token in `Authorization: Bearer TOKEN`.
pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    bearers(headers).next()
}

pub(super) fn bearers(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    headers.get_all(AUTHORIZATION).into_iter().filter_map(|value: &HeaderValue| {
        let (scheme, token) = value.as_bytes().split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_matches_its_whole_secret_only() {
        let secret = Token::generate();
        let token = Token::new(&secret);
        assert!(token.matches(secret.as_bytes()));
        for other in ["", &secret[1..], &Token::generate()] {
            assert!(!token.matches(other.as_bytes()));
        }
    }

    #[test]
    fn the_bearer_scheme_takes_any_letter_case() {
        let cases = [("bEARER  abc", Some(&b"abc"[..])), ("Basic abc", None), ("Bearerabc", None)];
        for (value, token) in cases {
            let headers = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static(value))]);
            assert_eq!(bearer(&headers), token);
        }
    }
}
