//! Who leads. The leader beats; a node that has seen no beat for a whole lease takes over, on
//! condition that there still is none. Each node times this on its own monotonic clock, so no two
//! clocks need agree.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{sleep, timeout, timeout_at};
use tokio_postgres::Client;
use tokio_util::sync::CancellationToken;

use super::connect::failure;
use super::disk::Tables;
use super::{Database, schema};
use crate::store::Storage;

const LEASE: Duration = Duration::from_secs(5);
/// A leader gives up this long after its last beat began, which leaves it time to stop its attempts.
const HELD: Duration = Duration::from_millis(3800);
const BEAT: Duration = Duration::from_millis(500);
const LOOK: Duration = Duration::from_millis(100);
/// A removed file stays readable for a while, as it would in a directory for whoever has it open.
const PURGE: &str = "
    WITH gone AS (DELETE FROM hookwal_files WHERE removed_at < now() - interval '20 seconds' RETURNING id)
    DELETE FROM hookwal_extents WHERE file IN (SELECT id FROM gone)";
const PURGE_EVERY: Duration = Duration::from_secs(5);

/// What this node last saw of the lease. All is empty while the database is away.
#[derive(Clone, Default, PartialEq)]
pub struct View {
    /// Set if another node leads.
    pub leader: Option<Leader>,
    /// By which nodes know each other's requests.
    pub secret: String,
    pub admin_token: String,
}

#[derive(Clone, PartialEq)]
pub struct Leader {
    pub url: String,
    pub epoch: i64,
}

/// This process as one node. Its database work runs on `runtime`, which outlives each term.
pub struct Cluster {
    pub database: Database,
    pub runtime: Handle,
    /// The node's own folder, for its history index.
    pub directory: PathBuf,
    /// Random for each start.
    pub node: i64,
    /// Where other nodes reach this one. `{host}` stands for its address as the database sees it.
    pub url: String,
    /// Becomes the cluster's if this node is the first.
    pub admin_token: String,
    pub view: watch::Sender<View>,
    /// The secret of the store that this process first found. It takes no other.
    pub store: OnceLock<String>,
}

/// One spell of holding the lease.
pub struct Tenure {
    pub(super) epoch: i64,
    until: Mutex<Instant>,
    /// Cancelled when the lease is lost, or anything goes wrong with the database.
    pub ended: CancellationToken,
    client: Client,
}

impl Tenure {
    /// Right even in the instant after a long freeze, before any timer has fired.
    pub fn is_held(&self) -> bool {
        Instant::now() < *self.until.lock() && !self.ended.is_cancelled()
    }

    pub(super) fn end(&self, why: &dyn std::fmt::Display) {
        if !self.ended.is_cancelled() {
            tracing::warn!("no longer leading: {why}");
            self.ended.cancel();
        }
    }

    /// Lets another node take over at once. Nothing may be under way any more.
    pub async fn release(&self) {
        self.ended.cancel();
        let release =
            "UPDATE hookwal_lease SET epoch = epoch + 1, node = NULL, url = NULL WHERE epoch = $1";
        // If this fails, the successor just waits the lease out.
        let _ = timeout(HELD, self.client.execute(release, &[&self.epoch])).await;
    }

    async fn beat(self: Arc<Self>) {
        while self.ended.run_until_cancelled(sleep(BEAT)).await.is_some() {
            let (began, until) = (Instant::now(), *self.until.lock());
            let beat = "UPDATE hookwal_lease SET beat = beat + 1 WHERE epoch = $1";
            match timeout_at(until.into(), self.client.execute(beat, &[&self.epoch])).await {
                Ok(Ok(1)) if self.is_held() => *self.until.lock() = began + HELD,
                Ok(Ok(0)) => self.end(&"another node has the lease"),
                Ok(Err(error)) => self.end(&failure(error)),
                _ => self.end(&"the lease could not be renewed in time"),
            }
        }
    }
}

impl Cluster {
    /// Follows the lease until this node holds it, and gives the store to write. It waits for as long
    /// as the database is away.
    pub async fn lead(self: Arc<Self>) -> io::Result<Storage> {
        let (mut unchanged, mut complaint) = (None, String::new());
        loop {
            match self.contend(&mut unchanged).await {
                Err(error) if error.kind() != ErrorKind::Unsupported => {
                    self.view.send_replace(View::default());
                    if std::mem::replace(&mut complaint, error.to_string()) != complaint {
                        tracing::warn!("waiting for PostgreSQL: {complaint}");
                    }
                    sleep(BEAT).await;
                }
                led => return led,
            }
        }
    }

    /// `unchanged` is the epoch and beat last seen, and since when.
    pub async fn contend(
        &self,
        unchanged: &mut Option<((i64, i64), Instant)>,
    ) -> io::Result<Storage> {
        let client = self.connect().await?;
        // Connected beforehand, so that none of the lease goes on it.
        let (writer, reader) = (self.connect().await?, self.connect().await?);
        let (epoch, began) = loop {
            if let Some(taken) = timeout(LEASE, self.look(&client, unchanged)).await?? {
                break taken;
            }
            sleep(LOOK).await;
        };
        let until = Mutex::new(began + HELD);
        let tenure = Arc::new(Tenure { epoch, until, ended: CancellationToken::new(), client });
        tokio::spawn(tenure.clone().beat());
        tokio::spawn(tenure.ended.clone().run_until_cancelled_owned(purge(self.database.clone())));
        let tables =
            Tables::new(self, reader, tenure.ended.clone(), Some((tenure.clone(), writer)));
        Ok(Storage { disk: Arc::new(tables), tenure: Some(tenure) })
    }

    /// Each connection is checked, as a URL with several hosts can lead to several databases.
    async fn connect(&self) -> io::Result<Client> {
        let mut client = self.database.connect().await?;
        let checking = async {
            if self.store.get().is_none() {
                schema::ensure(&mut client, &self.admin_token).await.map_err(failure)?;
            }
            self.recognise(schema::secret(&client).await?.as_deref())
        };
        timeout(LEASE, checking).await??;
        Ok(client)
    }

    fn recognise(&self, secret: Option<&str>) -> io::Result<()> {
        let found = match secret {
            Some(secret) if self.store.get_or_init(|| secret.into()) == secret => return Ok(()),
            Some(_) => "holds another store",
            None => "is empty",
        };
        Err(io::Error::other(format!(
            "the database {found}, and lacks the messages that were accepted so far; bring the \
             right one back, or restart this node to go on without them"
        )))
    }

    /// Gives the new epoch if this node has taken the lease, and when it asked for it.
    async fn look(
        &self,
        client: &Client,
        unchanged: &mut Option<((i64, i64), Instant)>,
    ) -> io::Result<Option<(i64, Instant)>> {
        let row = client
            .query_one("SELECT epoch, beat, node, url, secret, admin_token FROM hookwal_lease", &[])
            .await
            .map_err(failure)?;
        self.recognise(row.get(4))?;
        let (epoch, beat, node): (i64, i64, Option<i64>) = (row.get(0), row.get(1), row.get(2));
        let since = unchanged
            .filter(|&(seen, _)| seen == (epoch, beat))
            .map_or_else(Instant::now, |(_, since)| since);
        *unchanged = Some(((epoch, beat), since));
        // A lease in this node's own name is from a term that it has ended. The pause keeps a fault
        // that ends each term at once from becoming a busy loop.
        let is_own = node == Some(self.node);
        let is_free = node.is_none() || since.elapsed() >= if is_own { 2 * BEAT } else { LEASE };
        let leader = row
            .get::<_, Option<String>>(3)
            .filter(|_| !is_free && !is_own)
            .map(|url| Leader { url, epoch });
        let view = View { leader, secret: row.get(4), admin_token: row.get(5) };
        self.view.send_if_modified(|old| std::mem::replace(old, view.clone()) != view);
        if !is_free {
            return Ok(None);
        }
        let take = "UPDATE hookwal_lease SET epoch = epoch + 1, position = 0, node = $3,
                        url = replace($4, '{host}', coalesce(
                            regexp_replace(host(inet_client_addr()), '(.*:.*)', '[\\1]'), '127.0.0.1'))
                    WHERE epoch = $1 AND beat = $2";
        let began = Instant::now();
        let taken =
            client.execute(take, &[&epoch, &beat, &self.node, &self.url]).await.map_err(failure)?;
        Ok((taken == 1).then_some((epoch + 1, began)))
    }

    /// The store as a follower may see it: to read, while the leader writes.
    pub async fn reader(&self, until: CancellationToken) -> io::Result<Storage> {
        let tables = Tables::new(self, self.connect().await?, until, None);
        Ok(Storage { disk: Arc::new(tables), tenure: None })
    }
}

/// It needs no lease, as nothing can reach those rows any more.
async fn purge(database: Database) {
    loop {
        if let Ok(client) = database.connect().await {
            while client.batch_execute(PURGE).await.is_ok() {
                sleep(PURGE_EVERY).await;
            }
        }
        sleep(PURGE_EVERY).await;
    }
}
