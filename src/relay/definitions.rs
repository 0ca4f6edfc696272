//! Defining and deleting destinations through the API.

use serde_json::Value;

use super::destinations::no_such_destination;
use super::edit::{Edit, check_room, in_the_file, not_free};
use super::{Caller, Relay, hidden};
use crate::config::{Destination, Origin};
use crate::dispatch::Registration;
use crate::ingest::{Code, Rejection};
use crate::model::DestinationId;
use crate::policy::Lane;

/// How many of a deleted destination's deliveries are cancelled in one step.
const CANCELS_A_STEP: usize = 4096;

impl Relay {
    /// True if the destination is new.
    pub async fn define_destination(
        &self,
        caller: &Caller,
        name: &str,
        edit: Edit,
    ) -> Result<bool, Rejection> {
        let _defining = self.defining.lock().await;
        let (id, catalog) = (DestinationId::named(name), self.catalog());
        let earlier = catalog.destination(id).cloned();
        if earlier.is_none() && matches!(edit, Edit::Patch(_)) {
            return Err(no_such_destination(name));
        }
        let backlog_of = self
            .registry
            .look(id, |lane| lane.has_deliveries().then(|| lane.posture.tenant.clone()));
        let backlog_of = backlog_of.await.flatten();
        let owner = earlier.as_ref().map(|earlier| earlier.tenant.clone()).or(backlog_of.clone());
        if owner.is_some_and(|owner| !caller.sees(owner.as_deref())) {
            return Err(not_free(Code::FORBIDDEN));
        }
        if earlier.as_ref().is_some_and(|earlier| earlier.origin == Origin::File) {
            return Err(in_the_file("destination", name));
        }
        let known = self.context.registration(id).filter(|known| known.secret.is_some());
        // A parked destination's secret is not for whoever takes its name, unless with its backlog.
        let known = known.filter(|_| earlier.is_some() || backlog_of.is_some());
        let mut registration = known.unwrap_or_else(|| Registration::new(name));
        let stored = registration.definition.take().unwrap_or_default();
        let mut definition = edit.apply(&stored, &["tenant", "secrets"])?;
        if let Edit::Patch(patch) = &edit {
            hidden::check_none_follows(&stored, patch, &definition)?;
        }
        if let Some(tenant) = caller.tenant_for(definition.get("tenant").and_then(Value::as_str))? {
            definition.insert("tenant".into(), tenant.into());
        }
        let destination = catalog
            .compile_destination(name, &definition)
            .map_err(|why| Code::MALFORMED.because(why))?;
        self.check_addresses(&destination)?;
        // A tenant is not told which sources there are.
        if caller.tenant.is_none() {
            catalog
                .check_sources(&destination)
                .map_err(|why| Code::MALFORMED.because(format!("`sources`: {why}")))?;
        } else if earlier.is_none() {
            let own = catalog.destinations().filter(|other| other.tenant == caller.tenant);
            check_room(own.count(), "destinations")?;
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

    fn check_addresses(&self, destination: &Destination) -> Result<(), Rejection> {
        let egress = self.context.egress();
        if let Some(url) = &destination.url {
            egress.check(url).map_err(|why| Code::BLOCKED.because(why.to_string()))?;
        }
        if let Some(oauth2) = &destination.oauth2 {
            let checked = egress.check(&oauth2.token_url);
            checked.map_err(|why| Code::BLOCKED.because(format!("`oauth2.token_url`: {why}")))?;
        }
        Ok(())
    }

    pub(super) async fn register(&self, registration: &Registration) -> Result<(), Rejection> {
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
}
