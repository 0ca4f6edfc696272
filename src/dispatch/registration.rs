//! What the log keeps of a named destination, so that it outlasts its entry in the config file.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::config::{Definition, Destination};
use crate::model::{DestinationId, Time};
use crate::signature::{Signer, SigningKey};
use crate::store::State;

const PREFIX: &str = "destination/";

#[derive(Default, Serialize, Deserialize)]
pub struct Registration {
    pub name: SmolStr,
    /// Signs for a destination that has no secrets of its own. A deleted one has only its name left,
    /// for its history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// Secrets from before a rotation, and until when each still signs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retiring: Vec<(String, Time)>,
    /// Present if it was defined through the API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Definition>,
}

impl Registration {
    pub fn key(id: DestinationId) -> String {
        format!("{PREFIX}{:016x}", id.0)
    }

    pub fn new(name: &str) -> Self {
        Self { name: name.into(), secret: Some(SigningKey::generate_secret()), ..Self::default() }
    }

    pub fn get(state: &State, id: DestinationId) -> Option<Self> {
        serde_json::from_str(state.settings.get(&Self::key(id))?).ok()
    }

    pub fn all(state: &State) -> impl Iterator<Item = Self> {
        state.settings_under(PREFIX).filter_map(|(_, json)| serde_json::from_str(json).ok())
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it is plain data")
    }

    /// What signs for the destination now, and when that next changes.
    pub fn signer(&self, destination: &Destination, now: Time) -> (Signer, Time) {
        if let Some(own) = &destination.signer {
            return (own.clone(), Time::NEVER);
        }
        let retiring = || self.retiring.iter().filter(|(_, until)| now < *until);
        let secrets = self.secret.iter().chain(retiring().map(|(secret, _)| secret));
        let signer =
            Signer::new(secrets.filter_map(|secret| SigningKey::parse(secret).ok()).collect());
        (signer, retiring().map(|&(_, until)| until).min().unwrap_or(Time::NEVER))
    }
}
