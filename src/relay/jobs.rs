//! Making, showing and steering bulk jobs.

use serde::Serialize;
use utoipa::ToSchema;

use super::Relay;
use super::views::Moment;
use crate::ingest::{Code, Rejection};
use crate::model::Time;
use crate::store::{Action, Job, JobState};

#[derive(Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobStatus {
    pub id: String,
    pub action: Action,
    pub state: JobState,
    /// The tenant that it is confined to.
    pub tenant: Option<String>,
    pub matched: u64,
    pub done: u64,
    /// Why it has halted.
    pub reason: Option<String>,
    pub created_at: Moment,
    /// The request that made it.
    #[schema(value_type = Object)]
    pub request: serde_json::Value,
}

impl Relay {
    pub async fn create_job(&self, job: Job) -> Result<JobStatus, Rejection> {
        const MOST_OPEN: usize = 100;
        if Job::all(&self.context.state.read())
            .iter()
            .filter(|other| !other.is_over() && other.filter.tenant == job.filter.tenant)
            .count()
            >= MOST_OPEN
        {
            let why = format!("{MOST_OPEN} jobs are open; wait for one, or cancel it");
            return Err(Code::CONFLICT.because(why));
        }
        let changed = self.jobs_changed.clone();
        let job = self.operate(move |operator, desk| {
            operator.create_job(desk, job).inspect(|_| changed.notify_one())
        });
        Ok(self.show_job(job.await?))
    }

    /// Newest first.
    pub fn jobs(&self, caller: &super::Caller) -> Vec<JobStatus> {
        let jobs = Job::all(&self.context.state.read());
        jobs.into_iter()
            .rev()
            .filter(|job| caller.sees(job.filter.tenant.as_deref()))
            .map(|job| self.show_job(job))
            .collect()
    }

    pub fn job(&self, id: &str) -> Result<JobStatus, Rejection> {
        let job = Job::get(&self.context.state.read(), number(id)?);
        job.map(|job| self.show_job(job)).filter(|job| job.id == id).ok_or_else(|| no_such_job(id))
    }

    pub async fn set_job_state(&self, id: &str, state: JobState) -> Result<JobStatus, Rejection> {
        self.job(id)?;
        let (number, changed) = (number(id)?, self.jobs_changed.clone());
        let job = self.operate(move |operator, desk| {
            operator.set_job_state(desk, number, state).inspect(|_| changed.notify_one())
        });
        match job.await?.ok_or_else(|| no_such_job(id))? {
            job if job.state == state => Ok(self.show_job(job)),
            _ => Err(Code::CONFLICT.because(format!("{id} is over"))),
        }
    }

    fn show_job(&self, job: Job) -> JobStatus {
        let Job { number, action, state, matched, done, reason, request, .. } = job;
        let created_at = Moment(self.context.clock.to_wall(Time::from_millis(number)));
        JobStatus {
            id: format!("job_{number:012x}{:08x}", job.tag),
            tenant: job.filter.tenant,
            action,
            state,
            matched,
            done,
            reason,
            created_at,
            request,
        }
    }
}

fn number(id: &str) -> Result<u64, Rejection> {
    let digits =
        id.strip_prefix("job_").filter(|rest| rest.len() == 20).and_then(|rest| rest.get(..12));
    digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).ok_or_else(|| no_such_job(id))
}

fn no_such_job(id: &str) -> Rejection {
    Code::NOT_FOUND.because(format!("there is no job {id:?}"))
}
