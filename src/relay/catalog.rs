//! Puts the config file and the API's definitions together, at the start and on each reload.

use std::sync::Arc;

use super::Relay;
use crate::config::{Catalog, Config, Definition};
use crate::dispatch::Registration;
use crate::egress::Egress;
use crate::ingest::Rejection;
use crate::store::State;

pub(super) const SOURCES: &str = "source/";

/// Adds the API's definitions to the file's. Gives the settings that must be stored before the
/// catalog is used.
pub(super) fn complete(catalog: &mut Catalog, state: &State) -> Vec<(String, String)> {
    let unusable = |what, name: &str, why: &str| {
        tracing::warn!(
            "the {what} {name}, which was defined through the API, is not in use: {why}"
        );
    };
    let shadowed = "the config file has one of that name";
    let is_new = |id| Registration::get(state, id).is_none_or(|known| known.secret.is_none());
    let new = catalog.destinations().filter(|destination| is_new(destination.id));
    let new = new
        .map(|new| (Registration::key(new.id), Registration::new(&new.name).to_json()))
        .collect();

    for (key, json) in state.settings_under(SOURCES) {
        let (name, definition) = (&key[SOURCES.len()..], serde_json::from_str::<Definition>(json));
        match catalog.compile_source(name, &definition.unwrap_or_default()) {
            _ if catalog.source(name).is_some() => unusable("source", name, shadowed),
            Ok(source) => catalog.add_source(source),
            Err(why) => unusable("source", name, &why),
        }
    }
    for Registration { name, definition, .. } in Registration::all(state) {
        let Some(definition) = definition else { continue };
        match catalog.compile_destination(&name, &definition) {
            _ if catalog.destination_named(&name).is_some() => {
                unusable("destination", &name, shadowed)
            }
            Ok(destination) => catalog.add_destination(destination),
            Err(why) => unusable("destination", &name, &why),
        }
    }
    new
}

impl Relay {
    /// Takes on a new config file. No queue and no connection is lost by it.
    pub async fn reload(&self, config: Config) -> Result<(), Rejection> {
        let _defining = self.defining.lock().await;
        let (context, Config { mut catalog, egress_allow, egress_proxy, attempt_log, .. }) =
            (&self.context, config);
        let state = context.state.read().clone();
        let completing =
            tokio::task::spawn_blocking(move || (complete(&mut catalog, &state), catalog));
        let (new, catalog) = completing.await.map_err(|_| crate::store::Refusal::Stopping)?;
        self.store(new.into_iter().map(|(key, value)| (key, Some(value))).collect()).await?;

        *context.catalog.write() = Arc::new(catalog);
        context.attempt_log.set_level(attempt_log);
        // A client of its own, so that no connection made under the old rules is used again.
        if !context.egress().was_made_with(&egress_allow, egress_proxy.as_ref()) {
            *context.egress.write() = Egress::new(egress_allow, egress_proxy, self.sockets);
        }
        for id in self.registry.survey(|id, _| id).await {
            self.registry.refresh(id);
        }
        Ok(())
    }

    /// Stores settings, or removes them, all or none.
    pub(super) async fn store(
        &self,
        settings: Vec<(String, Option<String>)>,
    ) -> Result<(), Rejection> {
        let records = settings
            .into_iter()
            .map(|(key, value)| (crate::model::Record::Set { key, value }, Default::default()));
        Ok(self.context.journal.append(records.collect()).await?)
    }

    pub(super) fn edit_catalog(&self, edit: impl FnOnce(&mut Catalog)) {
        edit(Arc::make_mut(&mut self.context.catalog.write()));
    }
}
