//! Starting from the log, and stopping so that nothing is lost.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

use super::collector::Collector;
use super::{Relay, job_runner, pump, upkeep};
use crate::config::Config;
use crate::dispatch::{Context, Registry};
use crate::egress::Egress;
use crate::observe::{AttemptLogger, Metrics, Tracer, spawn_vital};
use crate::signature::SigningKey;
use crate::store::{self, Clock, Journal, Recovered};

const DESKS: usize = 6;
const STORE_KEY: &str = "store/key";
/// How long the last round of clean-up may take when the relay stops.
const GRACE: Duration = Duration::from_secs(5);

pub struct Setup {
    pub config: Config,
    pub storage: store::Storage,
    pub metrics: Arc<Metrics>,
    /// The sockets that deliveries may have open.
    pub sockets: usize,
}

impl Relay {
    pub async fn boot(setup: Setup) -> anyhow::Result<Self> {
        let Setup { mut config, storage, metrics, sockets } = setup;
        let tenure = storage.tenure.clone();
        let stopping = tenure.as_ref().map(|tenure| tenure.ended.child_token()).unwrap_or_default();
        let mut seed = [0; 8];
        aws_lc_rs::rand::fill(&mut seed)?;
        let settings = store::Settings::new(&config.storage, u64::from_le_bytes(seed));
        let Recovered { committer, janitor, operator, blobs, keys, space, mut state, lanes } =
            tokio::task::spawn_blocking(move || store::recover(storage, settings)).await??;
        let clock = Clock::resume(state.stamp);
        let (journal, commits) = Journal::start(committer, state.revision, clock.clone(), tenure)?;

        let mut new = super::catalog::complete(&mut config.catalog, &state);
        if !state.settings.contains_key(STORE_KEY) {
            new.push((STORE_KEY.into(), SigningKey::generate_secret()));
        }
        // These are queued ahead of every message that depends on them.
        for (key, value) in new {
            journal.set(key.clone(), Some(value.clone()));
            Arc::make_mut(&mut state.settings).insert(key, value);
        }
        let callers = RwLock::new(super::tokens::load(&state));
        let key = hmac::Key::new(hmac::HMAC_SHA256, state.settings[STORE_KEY].as_bytes());

        let help = "Lines of the attempt log that were dropped because its reader had stalled.";
        let dropped = metrics.counter("hookwal_attempt_log_dropped_total", help, &[]);
        let context = Arc::new(Context {
            catalog: RwLock::new(Arc::new(config.catalog)),
            state: RwLock::new(state),
            egress: RwLock::new(Egress::new(config.egress_allow, config.egress_proxy, sockets)),
            tracer: Tracer::from_environment(Collector::new),
            attempt_log: AttemptLogger::start(config.attempt_log, dropped)?,
            events: Default::default(),
            body_room: Default::default(),
            delivering: Default::default(),
            stopping,
            key,
            clock,
            journal,
            blobs,
            space,
            segment: Default::default(),
            metrics,
        });
        let registry = Registry::start(context.clone(), lanes);
        let pump = spawn_vital("the pump", pump::run(commits, context.clone(), registry.clone()));
        let last_audit = super::audit::last_id(&context.state.read());
        let relay = Self {
            operator: Arc::new(operator),
            desks: Arc::new(Semaphore::new(DESKS)),
            defining: Default::default(),
            callers,
            sockets,
            jobs_changed: Arc::default(),
            last_audit: Mutex::new(last_audit),
            heard: Mutex::default(),
            watchdog: Arc::default(),
            tasks: Mutex::default(),
            context,
            registry,
        };
        *relay.tasks.lock() = Some([upkeep::start(&relay.desk(), janitor, keys)?, pump]);
        spawn_vital("running jobs", job_runner::run(relay.desk(), relay.jobs_changed.clone()));
        tokio::spawn(relay.watchdog.clone().run(relay.context.clone(), relay.registry.clone()));
        // A full disk must not keep the relay from starting, and `/ready` tells of it.
        let _ = relay.context.journal.sync().await;
        Ok(relay)
    }

    /// Starts no more attempts, and gives those that are out a while to finish. One that does not
    /// is abandoned: nothing was logged for it, so it is made again after the restart.
    pub async fn wind_down(&self, grace: Duration) {
        self.context.stopping.cancel();
        // An actor that was just starting attempts has counted them once it answers.
        self.registry.ask_running(|_, _| ()).await;
        let mut delivering = self.context.delivering.subscribe();
        let _ = tokio::time::timeout(grace, delivering.wait_for(|&out| out == 0)).await;
    }

    /// For a relay that has lost its lease, and can write nothing more.
    pub fn abandon(&self) {
        self.context.journal.close();
    }

    /// Writes all that is queued, and seals the log.
    pub async fn close(&self) {
        let Some([clean_up, pump]) = self.tasks.lock().take() else { return };
        // Clean-up can be cut off anywhere, so a long round need not be waited for.
        let _ = tokio::time::timeout(GRACE, clean_up).await;
        self.context.journal.close();
        let _ = pump.await;
        tokio::join!(self.context.attempt_log.flush(), self.context.tracer.close());
    }
}
