//! How to reach one destination. It lives only while the destination's actor runs.

use std::sync::{Arc, OnceLock};

use http::{HeaderName, HeaderValue};
use tokio::sync::Semaphore;

use super::Context;
use crate::config::Origin;
use crate::egress::{Egress, Target, Trust};
use crate::expr::{Expression, Template};
use crate::model::{DestinationId, Time};
use crate::policy::Rules;
use crate::signature::ReadySigner;

pub struct Route {
    pub context: Arc<Context>,
    pub destination: DestinationId,
    pub rules: Arc<Rules>,
    pub egress: Arc<Egress>,
    pub signer: ReadySigner,
    /// When a rotated secret stops signing.
    pub stale_at: Time,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub success: Option<Arc<Expression>>,
    pub template: Option<Arc<Template>>,
    pub large_turn: Semaphore,
    /// A `/relay` URL is stored only with its messages, so it is known from the first attempt on.
    pub target: OnceLock<Target>,
}

impl Route {
    /// None for a parked destination.
    pub fn new(context: &Arc<Context>, id: DestinationId) -> Option<Arc<Self>> {
        let (catalog, egress) = (context.catalog(), context.egress());
        let mut route = Self {
            context: context.clone(),
            destination: id,
            rules: catalog.defaults.clone(),
            signer: catalog.relay_signer.prepare(),
            stale_at: Time::NEVER,
            headers: Vec::new(),
            success: None,
            template: None,
            large_turn: Semaphore::new(1),
            target: OnceLock::new(),
            egress,
        };
        if !id.is_url() {
            let named = catalog.destination(id)?;
            let (signer, stale_at) = context.registration(id)?.signer(named, context.clock.now());
            let trust = if named.origin == Origin::File { Trust::Trusted } else { Trust::Guarded };
            (route.signer, route.stale_at) = (signer.prepare(), stale_at);
            (route.rules, route.headers) = (named.rules.clone(), named.headers.clone());
            (route.success, route.template) = (named.success.clone(), named.template.clone());
            let (tls, oauth2) = (named.tls.as_ref(), named.oauth2.as_ref());
            let target = |url| route.egress.target_with(url, trust, tls, oauth2).into();
            route.target = named.url.as_ref().map(target).unwrap_or_default();
            if let Some(target) = route.target.get_mut().filter(|_| named.success.is_some()) {
                target.keep_whole_bodies();
            }
        }
        Some(Arc::new(route))
    }

    pub fn learn_target(&self, stored_url: Option<&str>) {
        let unknown =
            stored_url.filter(|_| self.destination.is_url() && self.target.get().is_none());
        if let Some(url) = unknown.and_then(|url| url::Url::parse(url).ok()) {
            self.target.get_or_init(|| self.egress.target(&url, Trust::Guarded));
        }
    }
}
