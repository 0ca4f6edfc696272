//! Group commit: one thread takes what is queued, has it written as one batch, and passes it on.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::committer::{Committer, Reply};
use super::postgres::Tenure;
use super::{Clock, Commit, Draft, Receipts, Refusal, Task};
use crate::model::{Change, DestinationId, Record, Time, Transition};

const BATCH_BYTES: usize = 4 << 20;
const KEPT_TASKS: usize = 2048;
/// How long an outcome may wait for a batch to ride in.
const LINGER: Duration = Duration::from_millis(15);
/// After this much quiet the log is sealed, or a full disk is tried again.
const QUIET: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Journal(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Condvar,
    tenure: Option<Arc<Tenure>>,
    full: AtomicBool,
    blocked: AtomicBool,
}

#[derive(Default)]
struct Queue {
    tasks: VecDeque<Task>,
    /// Large requests take turns with everything else, which so waits for one of them at most.
    large: VecDeque<Task>,
    large_is_next: bool,
    /// Whether a request has taken it on itself to call the writer for the queued tasks.
    led: bool,
    called: bool,
    /// Whether the writer sleeps until it is woken, rather than looking every `LINGER`.
    asleep: bool,
    closed: bool,
    revision: u64,
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.large.is_empty()
    }
}

impl Journal {
    /// The channel closes once the journal is closed and all is written.
    pub fn start(
        committer: Committer,
        revision: u64,
        clock: Clock,
        tenure: Option<Arc<Tenure>>,
    ) -> std::io::Result<(Self, mpsc::UnboundedReceiver<Commit>)> {
        let shared = Arc::new(Shared { tenure, ..Shared::default() });
        shared.queue.lock().revision = revision;
        shared.full.store(committer.is_full(), Relaxed);
        let (commits, receiver) = mpsc::unbounded_channel();
        let journal = Self(shared.clone());
        std::thread::Builder::new().name("journal".into()).spawn(move || {
            if let Err(error) = shared.run(committer, &clock, &commits) {
                if shared.tenure.as_ref().is_some_and(|tenure| tenure.ended.is_cancelled()) {
                    // The next term replays. Those who wait for an answer are refused.
                    *shared.queue.lock() = Queue { closed: true, ..Queue::default() };
                    return;
                }
                // After a failed sync nobody knows what the disk holds. Only replay finds out.
                eprintln!("error: stopping, because the log could not be written: {error}");
                std::process::exit(1);
            }
        })?;
        Ok((journal, receiver))
    }

    /// The messages are stored and delivered even if the caller stops waiting.
    pub async fn accept(
        &self,
        drafts: SmallVec<[Draft; 1]>,
        room: Option<OwnedSemaphorePermit>,
    ) -> Result<Receipts, Refusal> {
        let (reply, answer) = oneshot::channel();
        if self.submit(Task::Accept { drafts, room, reply }) {
            // A sync costs as much as several requests, so the first of a batch lets all that are
            // ready go first. An idle relay loses no time by it.
            tokio::task::yield_now().await;
            self.call();
        }
        answer.await.unwrap_or(Err(Refusal::Stopping))
    }

    /// Waits until all that was queued before is on disk and applied.
    pub async fn sync(&self) -> Result<(), Refusal> {
        self.request(Task::Sync).await
    }

    /// As `sync`, but it hurries nothing. It stands for the moment of the call.
    pub fn settled(&self) -> impl Future<Output = Result<(), Refusal>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.submit(Task::Sync(reply));
        async { answer.await.unwrap_or(Err(Refusal::Stopping)).map(drop) }
    }

    pub async fn append(&self, records: Vec<(Record, Bytes)>) -> Result<(), Refusal> {
        self.request(|reply| Task::Append(records, reply)).await
    }

    pub async fn roll(&self) -> Result<(), Refusal> {
        self.request(Task::Roll).await
    }

    async fn request(&self, task: impl FnOnce(Reply) -> Task) -> Result<(), Refusal> {
        let (reply, answer) = oneshot::channel();
        self.submit(task(reply));
        self.call();
        answer.await.unwrap_or(Err(Refusal::Stopping)).map(drop)
    }

    /// True for the first request of a batch.
    fn submit(&self, task: Task) -> bool {
        let mut queue = self.0.lock_to_add();
        let leads = matches!(task, Task::Accept { .. }) && !std::mem::replace(&mut queue.led, true);
        match task {
            _ if queue.closed => {}
            Task::Accept { .. } if task.size() > BATCH_BYTES / 2 => queue.large.push_back(task),
            _ => queue.tasks.push_back(task),
        }
        leads
    }

    /// Has the writer take what is queued now.
    pub fn call(&self) {
        self.0.queue.lock().called = true;
        self.0.wake.notify_one();
    }

    pub fn set(&self, key: String, value: Option<String>) {
        self.submit(Task::Record(Record::Set { key, value }, Bytes::new()));
    }

    /// Queues an actor's transitions, each with its blob, and gives the revision of the last.
    pub fn record(
        &self,
        destination: DestinationId,
        transitions: impl Iterator<Item = (Time, Transition, Bytes)>,
    ) -> u64 {
        let mut queue = self.0.lock_to_add();
        for (at, transition, blob) in transitions {
            queue.revision += 1;
            let change = Change { destination, revision: queue.revision, at, transition };
            queue.tasks.push_back(Task::Record(Record::Changed(change), blob));
        }
        queue.revision
    }

    /// Whether new messages find no space.
    pub fn is_full(&self) -> bool {
        self.0.full.load(Relaxed)
    }

    /// Whether not even outcomes can be written, for want of space or of the lease. Attempts made
    /// now would be repeated.
    pub fn is_blocked(&self) -> bool {
        self.0.blocked.load(Relaxed)
            || self.0.tenure.as_ref().is_some_and(|tenure| !tenure.is_held())
    }

    pub fn close(&self) {
        self.0.queue.lock().closed = true;
        self.0.wake.notify_one();
    }
}

impl Shared {
    fn lock_to_add(&self) -> MutexGuard<'_, Queue> {
        let mut queue = self.queue.lock();
        if std::mem::take(&mut queue.asleep) {
            self.wake.notify_one();
        }
        queue
    }

    fn run(
        &self,
        mut committer: Committer,
        clock: &Clock,
        commits: &mpsc::UnboundedSender<Commit>,
    ) -> Result<(), wal::Error> {
        let mut tasks = Vec::new();
        let mut sealed = true;
        loop {
            let closed = self.take(&mut tasks, sealed && !committer.is_full());
            if tasks.is_empty() && (closed || !committer.is_blocked()) {
                committer.recheck();
                sealed = sealed || committer.seal()?;
                if closed {
                    return committer.close();
                }
            } else {
                let started = Instant::now();
                let mut commit = committer.commit(tasks.drain(..), clock.stamp())?;
                commit.took = started.elapsed();
                // A write that found no room leaves the seal to find out when there is some.
                sealed &= commit.records.is_empty() && !commit.was_shed;
                // The receiver goes only when the process does.
                let _ = commits.send(commit);
            }
            self.blocked.store(committer.is_blocked(), Relaxed);
            if self.full.swap(committer.is_full(), Relaxed) != committer.is_full() {
                match committer.is_full() {
                    true => tracing::warn!("storage is full: new messages get 503"),
                    false => tracing::info!("storage has room again"),
                }
            }
        }
    }

    /// Waits for a batch's worth of tasks, or for a quiet spell unless `at_rest`. True once closed.
    fn take(&self, tasks: &mut Vec<Task>, at_rest: bool) -> bool {
        let mut queue = self.queue.lock();
        queue.asleep = at_rest && queue.is_empty();
        self.wake.wait_while(&mut queue, |queue| queue.asleep && !queue.closed);
        let quiet = Instant::now() + QUIET;
        loop {
            self.wake.wait_while_for(&mut queue, |queue| !queue.called && !queue.closed, LINGER);
            queue.called = false;
            if !queue.is_empty() || queue.closed || Instant::now() >= quiet {
                break;
            }
        }
        if queue.large_is_next || queue.tasks.is_empty() {
            tasks.extend(queue.large.pop_front());
        }
        queue.large_is_next = tasks.is_empty();
        let mut size = tasks.iter().map(Task::size).sum::<usize>();
        while size < BATCH_BYTES
            && let Some(task) = queue.tasks.pop_front()
        {
            size += task.size();
            tasks.push(task);
        }
        // A burst must not leave its memory behind.
        if queue.tasks.is_empty() {
            queue.tasks.shrink_to(KEPT_TASKS);
            tasks.shrink_to(KEPT_TASKS);
        }
        (queue.led, queue.called) = (false, !queue.is_empty());
        queue.closed
    }
}
