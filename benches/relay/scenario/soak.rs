//! Steady traffic while receivers fail, the config changes and the relay is killed. The kills come
//! in the first third and at the end, so that between them one process lives long enough to leak.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::load::{Entrance, Load, Rate};
use crate::receiver::Manner;
use crate::relay::{Relay, SECRET, route};
use crate::report::verdict;

const STEP: Duration = Duration::from_secs(4);
/// The troubled receivers take these in turn, a step each. The 400s make dead letters.
const MANNERS: [Manner; 10] = [
    Manner::Refusing(500),
    Manner::Prompt,
    Manner::Silent(Duration::ZERO),
    Manner::Slow(Duration::from_millis(20)),
    Manner::Silent(Duration::from_secs(3)),
    Manner::Prompt,
    Manner::Refusing(400),
    Manner::Refusing(429),
    Manner::Prompt,
    Manner::Prompt,
];
const STEPS_A_KILL: usize = 7;
const STEPS_A_RELOAD: usize = 3;
/// To the healthy receiver, the troubled one and the ordered one.
const PER_SECOND: [u32; 3] = [2_000, 1_000, 300];
const KEYS: usize = 200;
/// Short, so that the folder reaches its lasting size early in the run.
const SETTINGS: &str = "[storage]\nretention = '1m'\nidempotency_window = '1m'\n\
    [defaults]\ntimeout = '2s'\nretry = { attempts = 1000, base = '200ms', max = '2s' }\n\
    circuit = { failures = 5, cooldown = '500ms', max_cooldown = '2s' }\n";
const GAUGES: [&str; 3] = ["memory, MB", "descriptors", "disk, MB"];
/// How far a gauge's late peak may lie above its early one and still be flat.
const MOST_GROWTH: f64 = 1.1;

struct Traffic {
    healthy: Flow,
    troubled: Flow,
    ordered: Flow,
}

impl Traffic {
    fn flows(&self) -> [&Flow; 3] {
        [&self.healthy, &self.troubled, &self.ordered]
    }

    /// Each edition has one destination that no other has.
    fn config(&self, edition: usize) -> String {
        [
            SETTINGS.into(),
            route(&format!("passing-{edition}"), self.healthy.address),
            route("healthy", self.healthy.address),
            route("troubled", self.troubled.address),
            format!("concurrency = {}\n", 32 + 32 * (edition % 2)),
            route("ordered", self.ordered.address) + "ordered = true\n",
        ]
        .concat()
    }

    async fn start(&self, relay: &Relay) -> Result<[Load; 3]> {
        let unique = Entrance { idempotent: true, ..relay.envelopes(&["troubled"]) };
        let keyed = (0..KEYS).map(|key| format!(r#""destination":"ordered","key":"{key}""#));
        let rates = PER_SECOND.map(Rate::PerSecond);
        Ok([
            self.healthy.load(relay.inbound("healthy"), 32, rates[0]).await?,
            self.troubled.load(unique, 16, rates[1]).await?,
            self.ordered.load(relay.envelopes_with(keyed), 8, rates[2]).await?,
        ])
    }
}

pub async fn run(bench: &Bench) -> Result<()> {
    let total = bench.options.window_or(1800);
    println!("\nSoak: {total:?} at {} messages a second", PER_SECOND.iter().sum::<u32>());
    let flow = || Flow::new(bench.bodies.clone(), Some(SECRET));
    let traffic = Traffic { healthy: flow()?, troubled: flow()?, ordered: flow()? };
    let mut relay = Relay::start(bench, &traffic.config(0)).await?;
    let mut loads = traffic.start(&relay).await?;
    // The peaks of each sixth of the run.
    let mut peaks = [[0; GAUGES.len()]; 6];
    let (start, mut kills, mut reloads) = (Instant::now(), 0, 0);

    for (step, manner) in MANNERS.into_iter().cycle().enumerate() {
        let sixth = (6.0 * start.elapsed().div_duration_f64(total)) as usize;
        let Some(peaks) = peaks.get_mut(sixth) else { break };
        traffic.troubled.receive(manner);
        traffic.ordered.receive(manner);
        sleep(STEP).await;
        let process = &relay.process;
        let (memory, disk) = (process.resident_bytes()?, relay.folder_size()?);
        let readings = [memory / 1_000_000, process.descriptors()? as u64, disk / 1_000_000];
        peaks.iter_mut().zip(readings).for_each(|(peak, now)| *peak = now.max(*peak));

        // What a Prometheus and a dashboard would ask meanwhile.
        let mut client = relay.client().await?;
        for path in ["/metrics", "/stats", "/destinations", "/deliveries", "/error-groups"] {
            client.call("GET", path, "", |_| Ok(())).await?;
        }
        if (step + 1) % MANNERS.len() == 0 {
            redrive(&relay).await?;
        }
        if step % STEPS_A_RELOAD == 0 {
            reloads += 1;
            relay.configure(&traffic.config(reloads))?;
            relay.process.signal(Signal::HUP)?;
        }
        if sixth < 2 && step % STEPS_A_KILL == 0 {
            kills += 1;
            relay.restart(bench, Signal::KILL).await?;
            loads = traffic.start(&relay).await?;
        }
    }
    traffic.flows().iter().for_each(|flow| flow.receive(Manner::Prompt));
    relay.restart(bench, Signal::KILL).await?;
    drop(loads);
    redrive(&relay).await?;

    for flow in traffic.flows() {
        flow.settle().await?;
    }
    relay.reach("pending", 0).await?;
    relay.reach("dead_letters", 0).await?;
    let counts = traffic.flows().map(Flow::counts);
    let accepted: u64 = counts.iter().map(|counts| counts.accepted).sum();
    let repeated: u64 = counts.iter().map(|counts| counts.repeated).sum();
    let refused: u64 = counts.iter().map(|counts| counts.refused).sum();
    for (counts, rate) in counts.iter().zip(PER_SECOND) {
        let share = counts.accepted as f64 / total.as_secs_f64() / f64::from(rate);
        ensure!(share > 0.95, "only {share:.2} of one flow was accepted; did its senders fail?");
    }
    let claim = format!(
        "{accepted} accepted and {refused} cut off or refused, none lost or altered and {repeated} repeated, \
         through {} kills and {reloads} reloads",
        kills + 1
    );
    verdict(true, &claim);
    for (index, gauge) in GAUGES.into_iter().enumerate() {
        let series = peaks.map(|peaks| peaks[index]);
        let (early, late) = (series[2].max(series[3]), series[5]);
        let claim = format!(
            "{gauge}, the peak of each sixth: {series:?}; the target is for the last to be within \
             {MOST_GROWTH} times the third and fourth"
        );
        verdict(late as f64 <= MOST_GROWTH * early as f64, &claim);
    }
    Ok(())
}

async fn redrive(relay: &Relay) -> Result<()> {
    relay.admin("POST", "/jobs", r#"{"action":"redrive"}"#).await.map(drop)
}
