//! The filters that lists and jobs share.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::ingest::{Code, Rejection};
use crate::model::{DestinationId, Status};
use crate::store::Filter;

const LONGEST: usize = 1024;

#[derive(Clone, Default, Deserialize, Serialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct Filters {
    /// A delivery's status, or `unrouted` for messages that matched no destination.
    #[param(pattern = "^(pending|delivering|completed|failed|cancelled|unrouted)$")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// Such as `timeout` or `http_503`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Accepted at or after this RFC 3339 time, this date, or this long ago, as in `2h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// Accepted before this time, given as for `since`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// Exact text in the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q: Option<String>,
}

impl Filters {
    pub const NAMES: [&str; 9] =
        ["status", "destination", "source", "type", "tenant", "cause", "since", "until", "q"];

    pub fn compile(self) -> Result<Filter, Rejection> {
        let unrouted =
            self.status.as_ref().is_some_and(|status| status.eq_ignore_ascii_case("unrouted"));
        let text = |text: &str| Ok(text.to_owned());
        Ok(Filter {
            unrouted,
            status: parse("status", self.status.filter(|_| !unrouted), status)?,
            destination: parse("destination", self.destination, |name| {
                Ok(DestinationId::named(name))
            })?,
            source: parse("source", self.source, text)?,
            kind: parse("type", self.kind, text)?,
            tenant: parse("tenant", self.tenant, text)?,
            cause: parse("cause", self.cause, str::parse)?,
            since: parse("since", self.since, moment)?,
            until: parse("until", self.until, moment)?,
            text: parse("q", self.q, text)?,
            ..Filter::default()
        })
    }
}

/// An empty value is an error rather than no filter, which for a job could be a disaster.
pub fn parse<T>(
    name: &str,
    text: Option<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Rejection> {
    let parsed = text.map(|text| match text.len() {
        1..=LONGEST => parse(&text),
        _ => Err(format!("expected 1 to {LONGEST} bytes")),
    });
    parsed.transpose().map_err(|why| Code::MALFORMED.because(format!("`{name}`: {why}")))
}

/// Refuses a name that is not among the known ones.
pub fn check_name<'a>(
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), Rejection> {
    if known.clone().any(|known| known == name) {
        return Ok(());
    }
    let known: Vec<_> = known.collect();
    Err(Code::MALFORMED
        .because(format!("{name:?} is unknown; expected one of {}", known.join(", "))))
}

fn status(text: &str) -> Result<Status, String> {
    let status = Status::ALL.into_iter().find(|status| status.name().eq_ignore_ascii_case(text));
    status.ok_or_else(|| {
        format!("expected one of {}, unrouted", Status::ALL.map(Status::name).join(", "))
    })
}

fn moment(text: &str) -> Result<i64, String> {
    // The `+` of an offset turns into a space when it is typed into a URL.
    let exact = text.parse().or_else(|_| text.replace(' ', "+").parse::<Timestamp>());
    let day = || format!("{text}T00:00:00Z").parse::<Timestamp>().ok();
    let ago = || Timestamp::now().checked_sub(crate::config::parse_duration(text).ok()?).ok();
    exact.ok().or_else(day).or_else(ago).map(Timestamp::as_millisecond).ok_or_else(|| {
        "expected a time such as 2030-01-31T12:00:00Z, a date, or how long ago, such as 2h".into()
    })
}
