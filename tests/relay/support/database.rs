//! A database for one test, and the nodes that share it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::*;

/// Making a cluster takes a second, so tests that overlap share one.
static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());

pub struct Database {
    cluster: Arc<Cluster>,
    name: String,
}

impl Database {
    pub fn create() -> Self {
        let mut shared = SHARED.lock();
        let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(Cluster::create()));
        *shared = Arc::downgrade(&cluster);
        let name = format!("test_{}", fastrand::u64(..));
        cluster.sql("postgres", &format!("CREATE DATABASE {name}"));
        Self { cluster, name }
    }

    pub fn host(&self) -> String {
        self.cluster.host()
    }

    pub fn url(&self) -> String {
        self.cluster.url(&self.name)
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.cluster.sql(&self.name, statement)
    }
}

/// Adds `storage.postgres` to a config.
pub fn on_postgres(config: &str, url: &str) -> String {
    let (before, after) = config.split_once("[storage]\n").unwrap_or((config, ""));
    format!("{before}\n[storage]\npostgres = '{url}'\n{after}")
}

/// A leader and a follower.
#[track_caller]
pub fn two_nodes(config: &str, url: &str) -> (Relay, Relay) {
    let config = on_postgres(config, url);
    let (leader, follower) = (Relay::start(&config), Relay::start(&config));
    leader.wait_role("leading");
    follower.wait_role("following");
    (leader, follower)
}

impl Relay {
    /// The numbers in `/stats`, without the parts that describe one process.
    #[track_caller]
    pub fn totals(&self) -> Value {
        let mut stats = self.get("/stats");
        stats.as_object_mut().unwrap().retain(|_, value| value.is_u64());
        stats
    }

    /// Waits until this is the last role that the node has announced.
    #[track_caller]
    pub fn wait_role(&self, role: &str) {
        wait_until(role, || {
            let said = self.process.stderr.text().replace("no longer leading", "deposed");
            let is_role = |word: &&str| ["leading", "following", "deposed"].contains(word);
            said.split(|c: char| !c.is_alphabetic()).rfind(is_role) == Some(role)
        });
    }
}
