//! The kinds of traffic on which the subjects race.

use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    Bytes(usize),
    /// Those of `--payloads`.
    Real,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Door {
    Source,
    Envelope,
    Arrays(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    None,
    Filter,
    Template,
}

#[derive(Clone, Copy)]
pub struct Course {
    pub name: &'static str,
    pub body: Body,
    pub senders: u16,
    pub reconnects: bool,
    pub door: Door,
    pub tls_in: bool,
    pub tls_out: bool,
    pub work: Work,
    /// How long the receiver takes.
    pub delay: Duration,
    /// Deliveries that may be out at once.
    pub in_flight: u16,
    /// Whether subjects have the load's core too.
    pub two_cores: bool,
    /// The targets, where there are any.
    pub least_of_nginx: Option<f64>,
    pub least_of_bullmq: Option<f64>,
}

impl Course {
    /// BullMQ's relay has one entrance, no TLS and no expressions.
    pub fn suits_bullmq(&self) -> bool {
        self.door == Door::Source && self.work == Work::None && !self.tls_in && !self.tls_out
    }
}

const PLAIN: Course = Course {
    name: "",
    body: Body::Bytes(1024),
    senders: 64,
    reconnects: false,
    door: Door::Source,
    tls_in: false,
    tls_out: false,
    work: Work::None,
    delay: Duration::ZERO,
    in_flight: 64,
    two_cores: false,
    least_of_nginx: None,
    least_of_bullmq: None,
};
const REAL: Course = Course { body: Body::Real, ..PLAIN };
const SLOW: Course = Course { delay: Duration::from_millis(100), ..PLAIN };
const MEGABYTE: Body = Body::Bytes(1_000_000);

pub const COURSES: &[Course] = &[
    Course { name: "200 B", body: Body::Bytes(200), ..PLAIN },
    Course { name: "1 KB", least_of_nginx: Some(0.65), least_of_bullmq: Some(8.0), ..PLAIN },
    Course { name: "Real bodies", least_of_bullmq: Some(10.0), ..REAL },
    Course { name: "1 MB", body: MEGABYTE, ..PLAIN },
    Course { name: "1 sender", senders: 1, ..PLAIN },
    Course { name: "2,000 senders", senders: 2_000, ..PLAIN },
    Course { name: "A connection each", reconnects: true, ..PLAIN },
    Course { name: "Envelopes", door: Door::Envelope, least_of_nginx: Some(0.65), ..PLAIN },
    Course { name: "Envelopes, real", door: Door::Envelope, ..REAL },
    Course { name: "Arrays of 100", door: Door::Arrays(100), least_of_nginx: Some(1.0), ..PLAIN },
    Course { name: "TLS in", tls_in: true, ..PLAIN },
    Course { name: "TLS out", tls_out: true, ..PLAIN },
    Course { name: "TLS both ways, real", tls_in: true, tls_out: true, ..REAL },
    Course { name: "A TLS handshake each", tls_in: true, reconnects: true, ..PLAIN },
    Course { name: "Filter", work: Work::Filter, ..PLAIN },
    Course { name: "Filter, real", work: Work::Filter, ..REAL },
    Course { name: "Template", work: Work::Template, ..PLAIN },
    Course { name: "Template, real", work: Work::Template, ..REAL },
    Course { name: "100 ms receiver", ..SLOW },
    Course { name: "100 ms, 1,000 at once", senders: 1_000, in_flight: 1_000, ..SLOW },
    Course { name: "Two cores", two_cores: true, ..PLAIN },
    Course { name: "Two cores, real", two_cores: true, ..REAL },
];
