//! `/in/SOURCE`: any bytes, as a provider sends them.

use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderMap, HeaderName};

use super::message::{Message, correlation_id, label, names};
use super::{Intake, Rejection};
use crate::config::{Source, is_reserved_header};
use crate::model::Fingerprint;
use crate::store::{Draft, Head};

pub fn from_source(
    intake: Intake<'_>,
    source: &Source,
    request: &Parts,
    body: &[u8],
) -> Result<Draft, Rejection> {
    let headers = &request.headers;
    let idempotency_key = label(headers, &names::IDEMPOTENCY_KEY);
    // Nothing vouches for an unknown sender's ids, so only the same id with the same bytes repeats.
    let fingerprint = idempotency_key.or_else(|| label(headers, &names::WEBHOOK_ID)).map(|id| {
        Fingerprint { key: intake.digest(&[source.name.as_bytes(), id.as_bytes(), body]), body: 0 }
    });
    let head = Head {
        source: &source.name,
        idempotency_key,
        correlation_id: correlation_id(headers),
        ..Head::default()
    };
    let destinations = intake.catalog.route(&source.name, None, None);
    let passed_on = headers
        .iter()
        .filter(|(name, _)| is_passed_on(name, headers) && !source.verifier.withholds(name));
    Ok(intake.draft(
        Message { head, body, destinations, not_before: None, fingerprint },
        passed_on.map(|(name, value)| (name.as_str(), value.as_bytes())),
    ))
}

fn is_passed_on(name: &HeaderName, headers: &HeaderMap) -> bool {
    let is_credential = matches!(
        name.as_str(),
        "authorization" | "proxy-authorization" | "cookie" | "x-hookwal-token" | "x-gitlab-token"
    );
    // The relay reads the answer, not the sender, and it does not decompress.
    let is_about_the_answer = name == http::header::ACCEPT_ENCODING;
    let mut hop_by_hop =
        headers.get_all(CONNECTION).iter().flat_map(|list| list.as_bytes().split(|&b| b == b','));
    !(is_credential
        || is_about_the_answer
        || is_reserved_header(name)
        || hop_by_hop.any(|listed| listed.trim_ascii().eq_ignore_ascii_case(name.as_ref())))
}
