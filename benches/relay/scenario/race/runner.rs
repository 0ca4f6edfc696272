//! One subject, set up for one course.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::courses::{Body, Course, Door, Work};
use crate::bench::Bench;
use crate::bodies::Bodies;
use crate::flow::Flow;
use crate::load::{Entrance, Rate};
use crate::peer::Peer;
use crate::process::{Process, cpu_time};
use crate::receiver::{Expected, Manner};
use crate::relay::{MAIN, Relay, SECRET, route};
use crate::spell::spell;
use crate::tls::{Sides, Tls};
use crate::wire::Endpoint;
use crate::{bullmq, nginx};

/// They hold for every body. The second looks into GitHub's.
const FILTER: &str = "body.type in ['push', 'release'] && size(body.id) > 3";
const REAL_FILTER: &str = "body.type in ['push', 'release'] && body.data.sender.login != 'nobody'";
const TEMPLATE: &str = r#"{"id":{{ body.id | tojson }},"type":{{ body.type | tojson }},"data":""}"#;
/// With a slow receiver a spell is this many turns of all that may be out at once. A queue would
/// otherwise accept in one spell what takes minutes to deliver.
const TURNS: usize = 10;

enum Subject {
    Hookwal(Relay),
    Peer(Peer),
}

pub struct Runner<'a> {
    bench: &'a Bench,
    course: &'a Course,
    tls: Sides<'a>,
    flow: Flow,
    subject: Subject,
}

impl<'a> Runner<'a> {
    pub async fn hookwal(bench: &'a Bench, course: &'a Course, tls: Sides<'a>) -> Result<Self> {
        let (bodies, work) = match course.work {
            Work::None => (bench.bodies.clone(), String::new()),
            Work::Filter if course.body == Body::Real => {
                (bench.bodies.clone(), format!("filter = {REAL_FILTER:?}"))
            }
            Work::Filter => (bench.bodies.clone(), format!("filter = {FILTER:?}")),
            Work::Template => (Rc::new(Bodies::emptied()), format!("template = '{TEMPLATE}'")),
        };
        let flow = flow(bench, course, bodies, Some(SECRET), tls)?;
        let mut config = route(MAIN, flow.address);
        config += &format!("concurrency = {}\n{work}\n", course.in_flight);
        if let Some(Tls { ca, .. }) = tls.outbound {
            config = config.replace("http://127.0.0.1", "https://localhost");
            config += &format!("tls = {{ ca = {ca:?} }}\n");
        }
        if let Some(Tls { cert, key, .. }) = tls.inbound {
            config += &format!("[server]\ntls = {{ cert = {cert:?}, key = {key:?} }}\n");
        }
        let relay = Relay::start_with(bench, &config, tls.inbound.map(|it| it.connector.clone()));
        Ok(Self { bench, course, tls, flow, subject: Subject::Hookwal(relay.await?) })
    }

    pub async fn nginx(bench: &'a Bench, course: &'a Course, tls: Sides<'a>) -> Result<Self> {
        let flow = flow(bench, course, bench.bodies.clone(), None, tls)?;
        let subject = Subject::Peer(nginx::start(bench, flow.address, tls).await?);
        Ok(Self { bench, course, tls, flow, subject })
    }

    pub async fn bullmq(bench: &'a Bench, course: &'a Course) -> Result<Self> {
        let tls = Sides::default();
        let flow = flow(bench, course, bench.bodies.clone(), None, tls)?;
        let subject = Subject::Peer(bullmq::start(bench, flow.address, course.in_flight).await?);
        Ok(Self { bench, course, tls, flow, subject })
    }

    /// Deliveries a second.
    pub async fn spell(&self) -> Result<f64> {
        let (entrance, relay) = match &self.subject {
            Subject::Hookwal(relay) => match self.course.door {
                Door::Source => (relay.inbound(MAIN), Some(relay)),
                Door::Envelope => (relay.envelopes(&[MAIN]), Some(relay)),
                Door::Arrays(length) => (relay.envelopes(&[MAIN]).in_arrays(length), Some(relay)),
            },
            Subject::Peer(Peer { address, .. }) => {
                let tls = self.tls.inbound.map(|it| it.connector.clone());
                (Entrance::bare(Endpoint { address: *address, tls }, "/hook"), None)
            }
        };
        let rate = match self.course.delay {
            Duration::ZERO => Rate::Flat,
            _ => Rate::Count(TURNS * usize::from(self.course.in_flight)),
        };
        let entrance = Entrance { reconnects: self.course.reconnects, ..entrance };
        spell(self.bench, &self.flow, entrance, rate, relay).await
    }

    fn processes(&self) -> &[Process] {
        match &self.subject {
            Subject::Hookwal(relay) => std::slice::from_ref(&relay.process),
            Subject::Peer(peer) => &peer.processes,
        }
    }

    /// Its CPU time and its deliveries so far.
    pub fn effort(&self) -> Result<(Duration, u64)> {
        let times = self.processes().iter().map(|process| cpu_time(process.id()));
        Ok((times.sum::<Result<_>>()?, self.flow.counts().delivered))
    }

    pub fn peak_resident_bytes(&self) -> Result<u64> {
        self.processes().iter().map(Process::peak_resident_bytes).sum()
    }
}

fn flow(
    bench: &Bench,
    course: &Course,
    bodies: Rc<Bodies>,
    secret: Option<&str>,
    tls: Sides,
) -> Result<Flow> {
    let tls = tls.outbound.map(|tls| tls.acceptor.clone());
    let flow = Flow::between(bench.bodies.clone(), Expected { bodies, secret, tls })?;
    if !course.delay.is_zero() {
        flow.receive(Manner::Slow(course.delay));
    }
    Ok(flow)
}
