//! Showing, defining and deleting sources.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::catalog::SOURCES;
use super::edit::{Edit, check_room, in_the_file, not_free};
use super::{Caller, Relay};
use crate::config::{Definition, Origin, Source};
use crate::ingest::{Code, Rejection};

#[derive(Serialize, ToSchema)]
#[schema(as = Source)]
pub struct SourceStatus {
    pub name: String,
    /// Where senders post to.
    pub path: String,
    pub verify: String,
    pub origin: Origin,
    /// Set if all its messages are one tenant's, by a `tenant` that is a plain string.
    pub owner: Option<String>,
    /// As given through the API, less its secrets.
    #[schema(value_type = Option<Object>)]
    pub definition: Option<Definition>,
}

/// The tenant that an expression is, if it is no more than a quoted name.
fn literal(definition: &Definition) -> Option<String> {
    let expression = definition.get("tenant")?.as_str()?.trim();
    let plain = expression.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let plain = plain.filter(|name| !name.contains(['\'', '\\'])).map(Into::into);
    plain.or_else(|| serde_json::from_str(expression).ok())
}

fn is_open(definition: &Definition) -> bool {
    let scheme = definition.get("verify").and_then(Value::as_str);
    scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("none"))
}

impl Relay {
    fn source_definition(&self, name: &str) -> Option<Definition> {
        serde_json::from_str(self.context.state.read().settings.get(&format!("{SOURCES}{name}"))?)
            .ok()
    }

    fn show_source(&self, source: &Source) -> SourceStatus {
        let mut definition =
            self.source_definition(&source.name).filter(|_| source.origin == Origin::Api);
        if let Some(definition) = &mut definition {
            definition.retain(|key, _| !key.contains("secret") && !key.contains("token"));
        }
        SourceStatus {
            name: source.name.to_string(),
            path: format!("/in/{}", source.name),
            verify: source.scheme.to_string(),
            origin: source.origin,
            owner: definition.as_ref().and_then(literal),
            definition,
        }
    }

    pub fn source(&self, name: &str) -> Result<SourceStatus, Rejection> {
        let source = self.catalog().source(name).map(|source| self.show_source(source));
        source.ok_or_else(|| Code::NOT_FOUND.because(format!("there is no source named {name:?}")))
    }

    /// By name.
    pub fn sources(&self, caller: &Caller) -> Vec<SourceStatus> {
        let mut sources: Vec<_> =
            self.catalog().sources().map(|source| self.show_source(source)).collect();
        sources.retain(|source| caller.sees(source.owner.as_deref()));
        sources.sort_by(|a, b| a.name.cmp(&b.name));
        sources
    }

    /// True if the source is new.
    pub async fn define_source(
        &self,
        caller: &Caller,
        name: &str,
        edit: Edit,
    ) -> Result<bool, Rejection> {
        let _defining = self.defining.lock().await;
        let earlier = match &edit {
            Edit::Replace(_) => self.source(name).ok(),
            Edit::Patch(_) => Some(self.source(name)?),
        };
        match &earlier {
            Some(earlier) if !caller.sees(earlier.owner.as_deref()) => {
                return Err(not_free(Code::FORBIDDEN));
            }
            Some(earlier) if earlier.origin == Origin::File => {
                return Err(in_the_file("source", name));
            }
            None if caller.tenant.is_some() => check_room(self.sources(caller).len(), "sources")?,
            _ => {}
        }
        let kept: &[&str] = match &edit {
            Edit::Replace(given) if is_open(given) => &["tenant"],
            _ => &["tenant", "secrets"],
        };
        let stored = self.source_definition(name).filter(|_| earlier.is_some());
        let mut definition = edit.apply(&stored.unwrap_or_default(), kept)?;
        if let Some(own) = caller.tenant.as_deref() {
            let given = definition.get("tenant").is_some_and(|given| given != own);
            if given && literal(&definition).as_deref() != Some(own) {
                return Err(Code::FORBIDDEN
                    .because("this token's sources are its tenant's; leave `tenant` out"));
            }
            definition.insert("tenant".into(), Value::from(own).to_string().into());
        }
        let source = self
            .catalog()
            .compile_source(name, &definition)
            .map_err(|why| Code::MALFORMED.because(why))?;
        self.store(vec![(format!("{SOURCES}{name}"), Some(Value::Object(definition).to_string()))])
            .await?;
        self.edit_catalog(|catalog| catalog.add_source(source));
        Ok(earlier.is_none())
    }

    pub async fn delete_source(&self, caller: &Caller, name: &str) -> Result<(), Rejection> {
        let _defining = self.defining.lock().await;
        let source = self.source(name)?;
        caller.still_owns(source.owner.as_deref())?;
        if source.origin == Origin::File {
            return Err(in_the_file("source", name));
        }
        self.store(vec![(format!("{SOURCES}{name}"), None)]).await?;
        self.edit_catalog(|catalog| catalog.remove_source(name));
        self.heard.lock().remove(name);
        Ok(())
    }
}
