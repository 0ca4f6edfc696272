//! The secrets that sign a destination's deliveries, and their rotation.

use std::time::Duration;

use super::destinations::no_such_destination;
use super::{Caller, Relay};
use crate::config::Origin;
use crate::ingest::{Code, Rejection};
use crate::model::DestinationId;
use crate::signature::SigningKey;

const MOST_RETIRING: usize = 8;

impl Relay {
    /// The secret that signs for a destination, or the public key.
    pub fn secret(&self, name: &str) -> Result<String, Rejection> {
        let (id, now) = (DestinationId::named(name), self.context.clock.now());
        let known = self.catalog().destination(id).cloned().zip(self.context.registration(id));
        known
            .and_then(|(destination, known)| known.signer(&destination, now).0.secret())
            .ok_or_else(|| no_such_destination(name))
    }

    /// Makes a new secret of the same kind, unless one is given. The old ones sign for `overlap`.
    pub async fn rotate_secret(
        &self,
        caller: &Caller,
        name: &str,
        new: Option<String>,
        overlap: Duration,
    ) -> Result<String, Rejection> {
        let _defining = self.defining.lock().await;
        let (id, now, catalog) =
            (DestinationId::named(name), self.context.clock.now(), self.catalog());
        let known = catalog.destination(id).zip(self.context.registration(id));
        let (destination, mut registration) = known.ok_or_else(|| no_such_destination(name))?;
        caller.still_owns(destination.tenant.as_deref())?;
        if destination.origin == Origin::File && destination.signer.is_some() {
            return Err(Code::CONFLICT
                .because("its `secrets` are in the config file; add the new one there"));
        }
        let own = registration
            .definition
            .as_mut()
            .filter(|_| destination.origin == Origin::Api)
            .and_then(|keys| keys.remove("secrets"));
        let old: Vec<String> = own
            .and_then(|own| serde_json::from_value(own).ok())
            .unwrap_or_else(|| registration.secret.take().into_iter().collect());
        let kind = old
            .first()
            .and_then(|secret| secret.trim().split_once('_'))
            .map_or("whsec", |(kind, _)| kind);
        let new = new.unwrap_or_else(|| SigningKey::generate_secret().replacen("whsec", kind, 1));
        SigningKey::parse(&new)
            .map_err(|why| Code::MALFORMED.because(format!("`secret`: {why}")))?;
        let earlier = registration
            .retiring
            .drain(..)
            .map(|(secret, until)| (secret, until.min(now + overlap)));
        let retiring = old.into_iter().map(|secret| (secret, now + overlap)).chain(earlier);
        registration.retiring =
            retiring.filter(|&(_, until)| now < until).take(MOST_RETIRING).collect();
        registration.secret = Some(new);

        let definition =
            registration.definition.as_ref().filter(|_| destination.origin == Origin::Api);
        let recompiled =
            definition.map(|definition| catalog.compile_destination(name, definition)).transpose();
        let recompiled = recompiled.map_err(|why| Code::MALFORMED.because(why))?;
        drop(catalog);
        self.register(&registration).await?;
        self.edit_catalog(|catalog| {
            recompiled.into_iter().for_each(|destination| catalog.add_destination(destination))
        });
        self.registry.refresh(id);
        self.secret(name)
    }
}
