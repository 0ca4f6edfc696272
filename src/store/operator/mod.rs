//! What operators do to stored messages: replay, erasure and bulk jobs. All of it blocks, and
//! reaches the running relay only through `Desk`, so the simulator runs the same code.

mod erasure;
mod job;
pub(super) mod query;
mod replay;
mod runner;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub(super) use self::erasure::overwrite;
pub use self::job::{Action, Job, JobState};
use super::{Draft, Error, History, Host, Payload, Receipts, State};
use crate::model::{DeliveryId, DestinationId, MessageId, Time};
use crate::policy::Lane;

/// How long a request waits for an index that is being rebuilt.
const PATIENCE: Duration = Duration::from_secs(3);

/// Changes one delivery, and says whether it could.
pub type Steer = fn(&mut Lane, MessageId, Time) -> bool;

pub trait Desk: Host {
    fn state<T>(&self, look: impl FnOnce(&State) -> T) -> T;
    /// Returns once the changes are synced, with how many there were.
    fn steer(&mut self, steer: Steer, deliveries: &[DeliveryId]) -> Result<usize, Error>;
    fn accept(&mut self, drafts: Vec<Draft>) -> Result<Receipts, Error>;
    /// A copy of the message for where it goes today, or for `to` if it may go there.
    fn route(&self, payload: &Payload<'_>, to: Option<DestinationId>) -> Option<Draft>;
}

pub struct Operator {
    pub history: History,
    pub(super) disk: Arc<dyn wal::Disk>,
    pub(super) log: wal::Log,
    /// Held while blobs are copied or erased, so that no copy escapes an erasure. The janitor
    /// takes it too.
    pub(super) copying: Arc<Mutex<()>>,
    /// Held from reading a job until it is stored again.
    pub(super) jobs: Mutex<()>,
}

impl Operator {
    /// Makes the index hold all that has been decided so far.
    pub fn catch_up(&self, desk: &mut impl Desk) -> Result<(), Error> {
        // With a full disk, the index just stays with what could be written.
        let _ = desk.append(Vec::new());
        self.history.catch_up_to_read(desk.state(|state| state.mark.sequence), PATIENCE)
    }
}
