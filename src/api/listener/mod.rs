//! Accepts connections, and closes those that take too long. One sweep watches them all, so a
//! request costs no timer.

mod connection;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::{AbortHandle, Id, JoinSet};

use self::connection::{Activity, Phase};
use super::{App, routes};

const SWEEP: Duration = Duration::from_millis(250);
/// With no room for new connections, one that has done nothing for this long makes way.
const CROWDED_PATIENCE: Duration = Duration::from_millis(500);
/// How long requests may take to finish when the relay stops.
const GRACE: Duration = Duration::from_secs(5);

struct Open {
    activity: Arc<Activity>,
    task: AbortHandle,
    quiet_for: Duration,
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: foldhash::HashMap<Id, Open>,
}

/// Serves until the app stops, then lets the requests under way finish.
pub async fn serve(listener: TcpListener, app: Arc<App>, max_connections: usize) {
    let router = Arc::new(routes::router(app.clone()));
    let mut connections = Connections::default();
    let mut sweeps = tokio::time::interval(SWEEP);
    sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut out_of_sockets = false;
    loop {
        let crowded = out_of_sockets || connections.open.len() >= max_connections;
        tokio::select! {
            () = app.stopping.cancelled() => break,
            () = connections.reap(), if !connections.open.is_empty() => {}
            _ = sweeps.tick() => {
                out_of_sockets = false;
                connections.sweep(|phase| match phase {
                    Phase::Busy => Duration::MAX,
                    _ if crowded => CROWDED_PATIENCE,
                    Phase::Head => app.server.header_timeout,
                    Phase::Idle => app.server.idle_timeout,
                });
            }
            accepted = listener.accept(), if !crowded => match accepted {
                Ok((socket, _)) => {
                    let activity = Arc::new(Activity::default());
                    let serving = connection::serve(socket, activity.clone(), app.clone(), router.clone());
                    let task = connections.tasks.spawn(serving);
                    connections.open.insert(task.id(), Open { activity, task, quiet_for: Duration::ZERO });
                }
                Err(error) => out_of_sockets = error.kind() != std::io::ErrorKind::ConnectionAborted,
            },
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(GRACE, connections.drain()).await;
}

impl Connections {
    async fn reap(&mut self) {
        if let Some(ended) = self.tasks.join_next_with_id().await {
            self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
    }

    fn sweep(&mut self, patience: impl Fn(Phase) -> Duration) {
        for open in self.open.values_mut() {
            let (phase, moved) = open.activity.observe();
            open.quiet_for = if moved { Duration::ZERO } else { open.quiet_for + SWEEP };
            if open.quiet_for >= patience(phase) {
                open.task.abort();
            }
        }
    }

    async fn drain(&mut self) {
        while !self.open.is_empty() {
            self.sweep(|phase| if phase == Phase::Busy { Duration::MAX } else { SWEEP });
            let reaping = async {
                while !self.open.is_empty() {
                    self.reap().await;
                }
            };
            let _ = tokio::time::timeout(Duration::from_millis(20), reaping).await;
        }
    }
}
