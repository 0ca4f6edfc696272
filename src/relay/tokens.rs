//! Tokens with scopes and tenants. Only their digests are stored.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::Relay;
use super::edit::{check_room, not_free};
use super::views::Moment;
use crate::config::{parse_label, parse_name};
use crate::ingest::{Code, Rejection};
use crate::signature::Token;
use crate::store::State;

const PREFIX: &str = "token/";

/// `admin` holds all the others. None of those holds another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Send,
    Read,
    Pull,
    Operate,
    Admin,
}

/// Who is calling, which is also how a token is listed.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Token)]
pub struct Caller {
    #[schema(value_type = String)]
    pub name: SmolStr,
    pub scopes: Vec<Scope>,
    #[schema(value_type = Option<String>)]
    pub tenant: Option<SmolStr>,
    pub created_at: Option<Moment>,
    #[serde(skip)]
    pub revoked: CancellationToken,
}

impl Caller {
    /// The names of the callers that have no stored token.
    pub const ADMIN: &str = "admin";
    pub const DEMO: &str = "demo";

    pub fn built_in(name: &str) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            scopes: vec![Scope::Admin],
            tenant: None,
            created_at: None,
            revoked: Default::default(),
        })
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.iter().any(|&held| held == scope || held == Scope::Admin)
    }

    /// Whether what belongs to `tenant` is this caller's to see.
    pub fn sees(&self, tenant: Option<&str>) -> bool {
        self.tenant.is_none() || self.tenant.as_deref() == tenant
    }

    /// A name can pass to another tenant while a request waits for its turn.
    pub(super) fn still_owns(&self, tenant: Option<&str>) -> Result<(), Rejection> {
        self.sees(tenant)
            .then_some(())
            .ok_or_else(|| Code::NOT_FOUND.because("it has just been deleted"))
    }

    /// The tenant that a request means, given the one that it names.
    pub fn tenant_for<'a>(&'a self, named: Option<&'a str>) -> Result<Option<&'a str>, Rejection> {
        crate::ingest::tenant_for(self.tenant.as_deref(), named)
    }
}

/// The callers, by their tokens' digests.
pub(super) type Callers = foldhash::HashMap<[u8; 32], Arc<Caller>>;

pub(super) fn load(state: &State) -> Callers {
    let stored =
        state.settings_under(PREFIX).filter_map(|(_, json)| serde_json::from_str(json).ok());
    stored.map(|(digest, caller)| (digest, Arc::new(caller))).collect()
}

impl Relay {
    pub fn caller(&self, token: &Token) -> Option<Arc<Caller>> {
        self.callers.read().get(token.digest()).cloned()
    }

    /// Newest first.
    pub fn tokens(&self, caller: &Caller) -> Vec<Caller> {
        let mut tokens: Vec<_> = self
            .callers
            .read()
            .values()
            .filter(|token| caller.sees(token.tenant.as_deref()))
            .map(|token| Caller::clone(token))
            .collect();
        tokens.sort_by_key(|token| std::cmp::Reverse(token.created_at.map(|at| at.0)));
        tokens
    }

    pub fn token(&self, name: &str) -> Result<Arc<Caller>, Rejection> {
        let token = self.callers.read().values().find(|token| token.name == name).cloned();
        token.ok_or_else(|| Code::NOT_FOUND.because(format!("there is no token named {name:?}")))
    }

    /// Gives the token's text, which is not kept.
    pub async fn create_token(
        &self,
        caller: &Caller,
        name: &str,
        scopes: Vec<Scope>,
        tenant: Option<&str>,
    ) -> Result<(String, Arc<Caller>), Rejection> {
        let _defining = self.defining.lock().await;
        let invalid = |field| move |why| Code::MALFORMED.because(format!("`{field}`: {why}"));
        let name = parse_name(name).map_err(invalid("name"))?;
        let tenant =
            caller.tenant_for(tenant)?.map(parse_label).transpose().map_err(invalid("tenant"))?;
        if scopes.is_empty() {
            return Err(invalid("scopes")("give at least one".into()));
        }
        if self.token(&name).is_ok() || [Caller::ADMIN, Caller::DEMO].contains(&name.as_str()) {
            return Err(not_free(Code::CONFLICT));
        }
        if caller.tenant.is_some() {
            check_room(self.tokens(caller).len(), "tokens")?;
        }
        let text = format!("hwt_{}", Token::generate());
        let digest = *Token::new(&text).digest();
        let created_at = Some(Moment(jiff::Timestamp::now()));
        let made = Caller { name, scopes, tenant, created_at, revoked: Default::default() };
        let json = serde_json::to_string(&(digest, &made)).expect("it is plain data");
        self.store(vec![(format!("{PREFIX}{}", made.name), Some(json))]).await?;
        let made = Arc::new(made);
        self.callers.write().insert(digest, made.clone());
        Ok((text, made))
    }

    pub async fn delete_token(&self, caller: &Caller, name: &str) -> Result<(), Rejection> {
        let _defining = self.defining.lock().await;
        let token = self.token(name)?;
        caller.still_owns(token.tenant.as_deref())?;
        self.store(vec![(format!("{PREFIX}{name}"), None)]).await?;
        self.callers.write().retain(|_, other| other.name != name);
        token.revoked.cancel();
        Ok(())
    }
}
