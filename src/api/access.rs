//! Who may call the API.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;

use crate::ingest::{Code, Rejection};
use crate::signature::{Token, bearer};

pub enum Access {
    Token(Token),
    /// No token, so nothing but this machine's own programs and the relay's own page may call.
    Demo,
}

impl Access {
    /// The check on every request, those to open routes included.
    pub(super) fn screen(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        match self {
            Self::Demo if !is_local(headers) => Err(Code::FORBIDDEN.because(
                "the demo has no token, so it refuses other hosts, other sites' pages and proxies; \
                 start without --demo to serve those",
            )),
            _ => Ok(()),
        }
    }

    /// Gives the caller's name.
    pub(super) fn authorize(&self, headers: &HeaderMap) -> Result<&'static str, Rejection> {
        match self {
            Self::Token(token)
                if !bearer(headers).is_some_and(|offered| token.matches(offered)) =>
            {
                Err(Code::UNAUTHORIZED.because(
                    "send `Authorization: Bearer TOKEN`, with HOOKWAL_TOKEN or the content of \
                     `admin-token` in the data directory",
                ))
            }
            Self::Token(_) => Ok("admin"),
            Self::Demo => Ok("demo"),
        }
    }
}

fn is_local(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(HOST) else { return false };
    let is_loopback = Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    });
    let is_own_page = headers
        .get(ORIGIN)
        .is_none_or(|origin| origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes()));
    let is_forwarded = headers.keys().map(http::HeaderName::as_str).any(|name| {
        name.starts_with("x-forwarded-")
            || matches!(name, "forwarded" | "via" | "x-real-ip" | "cf-connecting-ip")
    });
    is_loopback && is_own_page && !is_forwarded
}
