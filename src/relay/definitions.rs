//! Defining and deleting destinations through the API, and their secrets.

use std::time::Duration;

use serde_json::Value;

use super::destinations::no_such_destination;
use super::{Caller, Relay};
use crate::config::{Definition, Origin};
use crate::dispatch::Registration;
use crate::ingest::{Code, Rejection};
use crate::model::DestinationId;
use crate::policy::Lane;
use crate::signature::SigningKey;

const MOST_RETIRING: usize = 8;
pub(super) const MOST_FOR_A_TENANT: usize = 1000;
/// How many of a deleted destination's deliveries are cancelled in one step.
const CANCELS_A_STEP: usize = 4096;

pub(super) fn in_the_file(what: &str, name: &str) -> Rejection {
    Code::CONFLICT.because(format!("the {what} {name:?} is in the config file; change it there"))
}

/// Puts the keys back that a new definition keeps by leaving them out, and drops the null ones.
pub(super) fn carry_over(definition: &mut Definition, earlier: Option<&Definition>, keys: &[&str]) {
    for (key, value) in keys.iter().filter_map(|&key| Some((key, earlier?.get(key)?))) {
        definition.entry(key).or_insert_with(|| value.clone());
    }
    definition.retain(|_, value| !value.is_null());
}

impl Relay {
    /// True if the destination is new.
    pub async fn define_destination(
        &self,
        caller: &Caller,
        name: &str,
        mut definition: Definition,
    ) -> Result<bool, Rejection> {
        let _defining = self.defining.lock().await;
        let (id, catalog) = (DestinationId::named(name), self.catalog());
        let earlier = catalog.destination(id).cloned();
        let backlog_of = self
            .registry
            .look(id, |lane| lane.has_deliveries().then(|| lane.posture.tenant.clone()));
        let backlog_of = backlog_of.await.flatten();
        let owner = earlier.as_ref().map(|earlier| earlier.tenant.clone()).or(backlog_of.clone());
        if owner.is_some_and(|owner| !caller.sees(owner.as_deref())) {
            return Err(Code::FORBIDDEN.because("this name is not free; choose another"));
        }
        if earlier.as_ref().is_some_and(|earlier| earlier.origin == Origin::File) {
            return Err(in_the_file("destination", name));
        }
        let known = self.context.registration(id).filter(|known| known.secret.is_some());
        // A parked destination's secret is not for whoever takes its name, unless with its backlog.
        let known = known.filter(|_| earlier.is_some() || backlog_of.is_some());
        let mut registration = known.unwrap_or_else(|| Registration::new(name));
        carry_over(&mut definition, registration.definition.as_ref(), &["tenant", "secrets"]);
        if let Some(tenant) = caller.tenant_for(definition.get("tenant").and_then(Value::as_str))? {
            definition.insert("tenant".into(), tenant.into());
        }
        let destination = catalog
            .compile_destination(name, &definition)
            .map_err(|why| Code::MALFORMED.because(why))?;
        destination
            .url
            .iter()
            .try_for_each(|url| self.context.egress().check(url))
            .map_err(|why| Code::BLOCKED.because(why.to_string()))?;
        if let Some(oauth2) = &destination.oauth2 {
            let checked = self.context.egress().check(&oauth2.token_url);
            checked.map_err(|why| Code::BLOCKED.because(format!("`oauth2.token_url`: {why}")))?;
        }
        // A tenant is not told which sources there are.
        if caller.tenant.is_none() {
            catalog
                .check_sources(&destination)
                .map_err(|why| Code::MALFORMED.because(format!("`sources`: {why}")))?;
        } else if earlier.is_none()
            && catalog.destinations().filter(|other| other.tenant == caller.tenant).count()
                >= MOST_FOR_A_TENANT
        {
            return Err(Code::CONFLICT
                .because(format!("a tenant may define {MOST_FOR_A_TENANT} destinations")));
        }
        if backlog_of.is_some_and(|tenant| tenant != destination.tenant) {
            return Err(
                Code::CONFLICT.because("it holds another tenant's deliveries; delete it first")
            );
        }
        drop(catalog);
        registration.definition = Some(definition);
        self.register(&registration).await?;
        self.edit_catalog(|catalog| catalog.add_destination(destination));
        self.registry.refresh(id);
        Ok(earlier.is_none())
    }

    async fn register(&self, registration: &Registration) -> Result<(), Rejection> {
        let key = Registration::key(DestinationId::named(&registration.name));
        self.store(vec![(key, Some(registration.to_json()))]).await
    }

    /// Cancels its backlog and dead letters too. If a crash cuts that short, the rest is parked.
    pub async fn delete_destination(&self, caller: &Caller, name: &str) -> Result<(), Rejection> {
        let _defining = self.defining.lock().await;
        let id = DestinationId::named(name);
        let destination = self.destination(name, false).await?;
        caller.still_owns(destination.tenant.as_deref())?;
        if destination.origin == Some(Origin::File) {
            return Err(in_the_file("destination", name));
        }
        if !id.is_url() {
            self.register(&Registration { name: name.into(), ..Registration::default() }).await?;
            self.edit_catalog(|catalog| catalog.remove_destination(id));
            self.registry.refresh(id);
            // Messages that were routed just before are in the lane after this.
            self.context.journal.sync().await?;
        }
        while self.change(id, |lane: &mut Lane, now| lane.clear(CANCELS_A_STEP, now)).await? {}
        Ok(())
    }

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
