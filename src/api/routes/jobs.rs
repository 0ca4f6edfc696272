use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::LOCATION;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::filters::Filters;
use super::input::{JsonBody, Path, Whole, check_name, parse};
use super::lists::{List, Paging, page_of};
use super::{Authorized, Calling};
use crate::config::parse_rate;
use crate::ingest::{Code, Rejection, parse_json};
use crate::model::Status;
use crate::relay::{Caller, JobStatus, Relay};
use crate::store::{Action, Job, JobState};

const MOST_CANARIES: usize = 1000;

#[derive(Deserialize, ToSchema)]
pub struct JobRequest {
    action: Action,
    #[serde(flatten)]
    filters: Filters,
    /// For a replay, the one destination to send to. It defaults to the `destination` filter.
    to: Option<String>,
    /// Such as `100/s`.
    rate: Option<String>,
    /// For a redrive or a replay: send this many first, and halt unless all are delivered.
    #[serde(default)]
    #[schema(value_type = usize, maximum = 1000)]
    canary: Whole,
    /// Count the matches, and wait for `start`.
    #[serde(default)]
    review: bool,
}

/// Start bulk work on all that matches now
#[utoipa::path(post, path = "/jobs", request_body = JobRequest, security(("token" = ["operate"])),
    responses((status = 202, description = "Stored", body = JobStatus)))]
pub async fn create_job(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    JsonBody(fields): JsonBody<Map<String, Value>>,
) -> Result<Response, Rejection> {
    // A misspelt or null filter must not widen a job.
    let known = Filters::NAMES.into_iter().chain(["action", "to", "rate", "canary", "review"]);
    for (name, value) in &fields {
        check_name(name, known.clone())?;
        if Filters::NAMES.contains(&name.as_str()) && !value.is_string() {
            return Err(Code::MALFORMED.because(format!("`{name}`: expected a string")));
        }
    }
    let request = Value::Object(fields);
    let job = parse_json::<JobRequest>(request.to_string().as_bytes())?
        .compile(&relay, &caller, request)?;
    let job = relay.create_job(job).await?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("/jobs/{}", job.id))], Json(job)).into_response())
}

impl JobRequest {
    fn compile(self, relay: &Relay, caller: &Caller, shown: Value) -> Result<Job, Rejection> {
        let Self { action, filters, to, rate, canary: Whole(canary), review } = self;
        let refuse = |why: &str| Err(Code::MALFORMED.because(why));
        let mut filter = filters.compile()?;
        filter.tenant = caller.tenant_for(filter.tenant.as_deref())?.map(Into::into);
        let (asked, only) = ((filter.status, filter.unrouted), filter.destination);
        let mut job = Job::new(action, filter, shown);
        let on_deliveries = !matches!(action, Action::Replay | Action::Erase);
        if (asked.0.is_some() && asked.0 != job.filter.status) || (asked.1 && on_deliveries) {
            return refuse(
                "`status`: redrive and discard take only failed, and cancel only pending",
            );
        }
        if asked.0 == Some(Status::Delivering) {
            return refuse("`status`: to a job, a delivery that is out is pending");
        }
        if canary > MOST_CANARIES
            || (canary > 0 && !matches!(action, Action::Redrive | Action::Replay))
        {
            return refuse("`canary`: expected up to 1000, for a redrive or a replay");
        }
        if to.is_some() && action != Action::Replay {
            return refuse("`to` is only for a replay");
        }
        job.to = to
            .map(|name| relay.destination_id(&name, caller.tenant.as_deref()))
            .transpose()?
            .or(only);
        job.rate = parse("rate", rate, parse_rate)?.map(|rate| rate.a_second());
        job.canary = canary;
        job.state = if review { JobState::Review } else { JobState::Running };
        Ok(job)
    }
}

/// List jobs
#[utoipa::path(get, path = "/jobs", params(Paging), security(("token" = ["read"])),
    responses((status = 200, description = "Newest first", content((Vec<JobStatus> = "application/json"), (JobStatus = "application/x-ndjson")))))]
pub async fn list_jobs(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    list: List,
) -> Result<Response, Rejection> {
    list.only(&[])?
        .answer(move |from, limit| std::future::ready(page_of(relay.jobs(&caller), from, limit)))
        .await
}

/// Show a job
#[utoipa::path(get, path = "/jobs/{id}", params(("id" = String, Path)), security(("token" = ["read"])),
    responses((status = 200, description = "The job", body = JobStatus)))]
pub async fn show_job(
    Authorized(relay): Authorized,
    Path(id): Path<String>,
) -> Result<Json<JobStatus>, Rejection> {
    relay.job(&id).map(Json)
}

/// Start a job that is in review, or carry on with one that has halted
#[utoipa::path(post, path = "/jobs/{id}/start", params(("id" = String, Path)), security(("token" = ["operate"])),
    responses((status = 200, description = "Running", body = JobStatus)))]
pub async fn start_job(
    Authorized(relay): Authorized,
    Path(id): Path<String>,
) -> Result<Json<JobStatus>, Rejection> {
    relay.set_job_state(&id, JobState::Running).await.map(Json)
}

/// Stop a job for good; what it has done stays done
#[utoipa::path(delete, path = "/jobs/{id}", params(("id" = String, Path)), security(("token" = ["operate"])),
    responses((status = 200, description = "Cancelled", body = JobStatus)))]
pub async fn cancel_job(
    Authorized(relay): Authorized,
    Path(id): Path<String>,
) -> Result<Json<JobStatus>, Rejection> {
    relay.set_job_state(&id, JobState::Cancelled).await.map(Json)
}
