//! Runs jobs, one chunk at a time, so that memory stays flat and a restart carries on.

use std::time::Duration;

use bytes::Bytes;

use super::{Action, Desk, Job, JobState, Operator, query};
use crate::model::{DeliveryId, MessageId, Record, Status};
use crate::policy::Lane;
use crate::store::Error;
use crate::store::history::{Hit, Horizon};

const CHUNK: usize = if cfg!(test) { 3 } else { 1000 };
const KEPT_WHEN_OVER: usize = 200;
const CANARY_POLL: Duration = Duration::from_millis(100);
/// A paced job takes this much of its allowance at a time.
const PACE: f64 = 0.05;

impl Operator {
    /// Fixes the job's matches as of now, counts them, and stores it.
    pub fn create_job(&self, desk: &mut impl Desk, mut job: Job) -> Result<Job, Error> {
        desk.append(Vec::new())?;
        let horizon =
            desk.state(|state| Horizon { message: state.last_message, revision: state.revision });
        job.filter.horizon = Some(horizon);
        self.catch_up(desk)?;
        let mut search = job.search(16 * CHUNK);
        loop {
            let page = self.history.search(&search)?;
            job.matched += page.hits.len() as u64;
            search.after = page.next;
            if search.after.is_none() {
                break;
            }
        }
        let _jobs = self.jobs.lock();
        let earlier = desk.state(Job::all);
        job.number = desk.now().millis().max(earlier.last().map_or(0, |last| last.number + 1));
        let forgotten = earlier.iter().rev().filter(|job| job.is_over()).skip(KEPT_WHEN_OVER);
        let forget =
            |job: &Job| (Record::Set { key: Job::key(job.number), value: None }, Bytes::new());
        desk.append(forgotten.map(forget).collect())?;
        if let Some(text) = job.take_query() {
            query::write(&*self.disk, &job, &text)?;
        }
        self.save(desk, &job)?;
        Ok(job)
    }

    /// Moves a job that is not over to `state`. Gives it as it is afterwards.
    pub fn set_job_state(
        &self,
        desk: &mut impl Desk,
        number: u64,
        state: JobState,
    ) -> Result<Option<Job>, Error> {
        let _jobs = self.jobs.lock();
        let Some(mut job) = self.load(desk, number)? else { return Ok(None) };
        if !job.is_over() && job.state != state {
            // What is counted as done must be done, even if the job ends here.
            self.finish_claim(desk, &mut job)?;
            (job.state, job.reason) = (state, None);
            self.save(desk, &job)?;
        }
        Ok(Some(job))
    }

    /// Does one step of a job. Gives how long after this step's start the next may be, or None if
    /// the job is not running.
    pub fn advance_job(
        &self,
        desk: &mut impl Desk,
        number: u64,
    ) -> Result<Option<Duration>, Error> {
        let _jobs = self.jobs.lock();
        let job = self.load(desk, number)?;
        let Some(mut job) = job.filter(|job| job.state == JobState::Running) else {
            return Ok(None);
        };
        self.finish_claim(desk, &mut job)?;
        if job.has_query_file && job.query.is_none() {
            let reason = "the file with its `q` is missing or damaged; cancel it, and make it anew";
            (job.state, job.reason) = (JobState::Halted, Some(reason.into()));
            return self.save(desk, &job).map(|()| None);
        }
        if !job.canaries.is_empty() {
            return self.watch_canaries(desk, job);
        }
        let paced = job.rate.map_or(CHUNK, |rate| (rate * PACE).ceil() as usize);
        let limit = if job.canary > 0 { job.canary } else { paced.min(CHUNK) };
        self.catch_up(desk)?;
        let page = self.history.search(&job.search(limit))?;
        if let Some(last) = page.hits.last() {
            job.claimed = Some(last.id);
            job.done += page.hits.len() as u64;
            if job.canary > 0 && job.action == Action::Redrive {
                let attempts =
                    |hit: &Hit| hit.delivery().map_or(0, |delivery| delivery.attempt_count());
                job.canaries = page.hits.iter().map(|hit| (hit.id, attempts(hit))).collect();
            }
            let mut ids: Vec<_> = page.hits.iter().map(|hit| hit.id).collect();
            if job.action == Action::Erase {
                // A replay's own row may expire before this is done, while other copies live on.
                ids.iter_mut()
                    .zip(&page.hits)
                    .for_each(|(id, hit)| id.message = hit.row.original());
                job.erasing.clone_from(&ids);
            }
            self.save(desk, &job)?;
            self.act(desk, &mut job, &ids)?;
        }
        job.cursor = page.next.or(job.claimed);
        (job.claimed, job.erasing) = (None, Vec::new());
        if page.next.is_none() && job.canaries.is_empty() && job.state == JobState::Running {
            job.state = JobState::Done;
        }
        self.save(desk, &job)?;
        let pause = job.rate.map_or(0.0, |rate| page.hits.len() as f64 / rate);
        Ok((job.state == JobState::Running).then(|| Duration::from_secs_f64(pause)))
    }

    fn load(&self, desk: &impl Desk, number: u64) -> Result<Option<Job>, Error> {
        let Some(mut job) = desk.state(|state| Job::get(state, number)) else { return Ok(None) };
        // The step that ended it may have failed just short of this.
        self.drop_query_if_over(&job)?;
        if job.has_query_file {
            job.query = query::read(&*self.disk, &job)?;
        }
        Ok(Some(job))
    }

    fn save(&self, desk: &mut impl Desk, job: &Job) -> Result<(), Error> {
        let value = Some(serde_json::to_string(job).expect("a job is plain data"));
        desk.append(vec![(Record::Set { key: Job::key(job.number), value }, Bytes::new())])?;
        self.drop_query_if_over(job)
    }

    fn drop_query_if_over(&self, job: &Job) -> Result<(), Error> {
        if job.has_query_file && job.is_over() { query::remove(&*self.disk, job) } else { Ok(()) }
    }

    /// Does the chunk again that a crash or an error may have cut short.
    fn finish_claim(&self, desk: &mut impl Desk, job: &mut Job) -> Result<(), Error> {
        let Some(claimed) = job.claimed else { return Ok(()) };
        self.catch_up(desk)?;
        loop {
            let page = self.history.search(&job.search(CHUNK.max(job.canary)))?;
            let mut ids = std::mem::take(&mut job.erasing);
            if ids.is_empty() {
                ids.extend(page.hits.iter().map(|hit| hit.id).filter(|&id| id <= claimed));
            }
            self.act(desk, job, &ids)?;
            job.cursor = page.next.filter(|&next| next < claimed);
            if job.cursor.is_none() {
                (job.cursor, job.claimed) = (Some(claimed), None);
                return Ok(());
            }
        }
    }

    fn act(
        &self,
        desk: &mut impl Desk,
        job: &mut Job,
        deliveries: &[DeliveryId],
    ) -> Result<(), Error> {
        let messages: Vec<MessageId> = deliveries.iter().map(|id| id.message).collect();
        match job.action {
            Action::Redrive => drop(desk.steer(Lane::redrive, deliveries)?),
            Action::Discard => drop(desk.steer(Lane::discard, deliveries)?),
            Action::Cancel => drop(desk.steer(Lane::cancel, deliveries)?),
            Action::Erase => match self.erase(desk, &messages) {
                Err(error @ Error::Unerased) => {
                    (job.state, job.reason) = (JobState::Halted, Some(error.to_string()));
                }
                erased => erased?,
            },
            Action::Replay => {
                let receipts = self.replay(desk, &messages, job.to, Some(job.number))?;
                for receipt in receipts.iter().filter(|_| job.canary > 0) {
                    let id =
                        |&destination| (DeliveryId { message: receipt.message, destination }, 0);
                    job.canaries.extend(receipt.destinations.iter().map(id));
                }
            }
        }
        if !job.canaries.is_empty() {
            job.canary = 0;
        }
        Ok(())
    }

    fn watch_canaries(
        &self,
        desk: &mut impl Desk,
        mut job: Job,
    ) -> Result<Option<Duration>, Error> {
        self.catch_up(desk)?;
        let rows = self.history.messages(job.canaries.iter().map(|(id, _)| id.message))?;
        let mut is_waiting = false;
        for &(id, attempts) in &job.canaries {
            let row = rows.iter().find(|row| row.id == id.message);
            let Some(delivery) = row.and_then(|row| row.delivery(id.destination)) else { continue };
            match delivery.status {
                Status::Completed => {}
                Status::Pending if delivery.attempt_count() == attempts => is_waiting = true,
                _ => {
                    job.state = JobState::Halted;
                    job.reason =
                        Some(format!("the canary {id} was not delivered: {}", delivery.cause));
                }
            }
        }
        if is_waiting && job.state == JobState::Running {
            return Ok(Some(CANARY_POLL));
        }
        job.canaries.clear();
        self.save(desk, &job)?;
        Ok((job.state == JobState::Running).then_some(Duration::ZERO))
    }
}
