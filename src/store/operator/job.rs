//! A bulk job, as the log keeps it: a setting that holds JSON.

use serde::{Deserialize, Serialize};

use crate::model::{DeliveryId, DestinationId, Status};
use crate::store::{Filter, Search, State};

const PREFIX: &str = "job/";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Redrive,
    Replay,
    Cancel,
    Discard,
    Erase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Review,
    Running,
    Halted,
    Done,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Rises with time, and is unique in the store.
    pub number: u64,
    /// Random, so that no other store has a job with the same id.
    pub tag: u32,
    pub action: Action,
    pub state: JobState,
    pub filter: Filter,
    pub to: Option<DestinationId>,
    /// Items a second.
    pub rate: Option<f64>,
    /// How many go first, alone. Zero once they have.
    pub canary: usize,
    /// The canaries that are out, each with the attempts that it had before.
    pub(super) canaries: Vec<(DeliveryId, u16)>,
    pub matched: u64,
    pub done: u64,
    /// Why it has halted.
    pub reason: Option<String>,
    /// All up to `cursor` is done. All up to `claimed` is counted as done, and is done again after
    /// a crash, which every action can bear.
    pub(super) cursor: Option<DeliveryId>,
    pub(super) claimed: Option<DeliveryId>,
    /// What an erasure has claimed. It cancels before it erases, so they may no longer match.
    pub(super) erasing: Vec<DeliveryId>,
    /// Whether its `q` is in a file. The filter's text is then one that matches nothing, so that
    /// without the file the job erases nothing.
    #[serde(default)]
    pub(super) has_query_file: bool,
    /// What that file holds, once it is read.
    #[serde(skip)]
    pub(super) query: Option<String>,
    /// The request that made it, to show again.
    pub request: serde_json::Value,
}

impl Job {
    pub fn new(action: Action, filter: Filter, request: serde_json::Value) -> Self {
        let status = match action {
            Action::Redrive | Action::Discard => Some(Status::Failed),
            Action::Cancel => Some(Status::Pending),
            Action::Replay | Action::Erase => filter.status,
        };
        Self {
            number: 0,
            tag: fastrand::u32(..),
            state: JobState::Running,
            filter: Filter { status, ..filter },
            to: None,
            rate: None,
            canary: 0,
            canaries: Vec::new(),
            matched: 0,
            done: 0,
            reason: None,
            cursor: None,
            claimed: None,
            erasing: Vec::new(),
            has_query_file: false,
            query: None,
            action,
            request,
        }
    }

    pub fn key(number: u64) -> String {
        format!("{PREFIX}{number:020}")
    }

    pub fn get(state: &State, number: u64) -> Option<Self> {
        serde_json::from_str(state.settings.get(&Self::key(number))?).ok()
    }

    /// Oldest first.
    pub fn all(state: &State) -> Vec<Self> {
        state
            .settings_under(PREFIX)
            .filter_map(|(_, json)| serde_json::from_str(json).ok())
            .collect()
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, JobState::Done | JobState::Cancelled)
    }

    /// Takes the `q` of an erasure out of all that is logged or shown.
    pub(super) fn take_query(&mut self) -> Option<String> {
        let text = self.filter.text.as_mut().filter(|_| self.action == Action::Erase)?;
        self.has_query_file = true;
        self.request["q"] = "[hidden]".into();
        Some(std::mem::replace(text, format!("{:032x}", fastrand::u128(..))))
    }

    pub(super) fn search(&self, limit: usize) -> Search {
        let messages = matches!(self.action, Action::Replay | Action::Erase);
        let text = self.query.clone().or_else(|| self.filter.text.clone());
        Search {
            filter: Filter { text, ..self.filter.clone() },
            messages,
            copies: self.action == Action::Erase,
            oldest_first: true,
            after: self.cursor,
            limit,
        }
    }
}
