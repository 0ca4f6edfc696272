//! `/in/SOURCE`: any bytes, as a provider sends them.

use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderMap, HeaderName};

use super::message::{Message, correlation_id, label, names};
use super::routing::{labelled_head, route};
use super::{Intake, Rejection, labelling};
use crate::config::{Label, Source, is_reserved_header};
use crate::expr::{Headers, Subject};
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
    let passed_on = || {
        let kept = headers
            .iter()
            .filter(|(name, _)| is_passed_on(name, headers) && !source.verifier.withholds(name));
        kept.map(|(name, value)| (name.as_str(), value.as_bytes()))
    };
    let all: Headers<'_> =
        &|each| headers.iter().for_each(|(name, it)| each(name.as_ref(), it.as_bytes()));
    let mut subject = Subject::new(&source.name, all, body);
    let labelled = labelling::apply(&source.labels, &mut subject);
    // Tenants write filters, so those must not see the sender's credentials.
    let stored: Headers<'_> = &|each| passed_on().for_each(|(name, it)| each(name.as_bytes(), it));
    let subject = subject.with_headers(stored);
    let routed = route(intake.catalog, &subject, &labelled);
    let rest = Head { idempotency_key, correlation_id: correlation_id(headers), ..Head::default() };
    let head = labelled_head(&subject, &labelled, rest);

    let (name, tenant) = (source.name.as_bytes(), head.tenant.unwrap_or("").as_bytes());
    let key = match source.labels.id {
        Label::None if source.labels.id_is_body => Some(intake.digest(&[name, tenant, body])),
        // Nothing vouches for an unknown sender's ids, so only the same id with the same bytes repeats.
        Label::None => idempotency_key
            .or_else(|| label(headers, &names::WEBHOOK_ID))
            .map(|id| intake.digest(&[name, tenant, id.as_bytes(), body])),
        // The same id may be another tenant's message.
        _ if labelled.tenant_is_unknown => None,
        _ => labelled.id.as_ref().map(|id| intake.digest(&[name, tenant, id.as_bytes()])),
    };
    let fingerprint = key.map(|key| Fingerprint { key, body: 0 });
    Ok(intake.draft(Message { head, body, routed, not_before: None, fingerprint }, passed_on()))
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
