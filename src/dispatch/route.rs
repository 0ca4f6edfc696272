//! How to reach one destination. It lives only while the destination's actor runs.

use std::sync::{Arc, OnceLock};

use http::{HeaderName, HeaderValue};
use tokio::sync::Semaphore;

use super::Context;
use crate::egress::{Target, Trust};
use crate::model::DestinationId;
use crate::policy::Rules;
use crate::signature::{ReadySigner, Signer, SigningKey};

pub struct Route {
    pub context: Arc<Context>,
    pub destination: DestinationId,
    pub rules: Arc<Rules>,
    pub signer: ReadySigner,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub large_turn: Semaphore,
    /// A `/relay` URL is stored only with its messages, so it is known from the first attempt on.
    target: OnceLock<Target>,
}

impl Route {
    /// None for a parked destination.
    pub fn new(context: &Arc<Context>, id: DestinationId) -> Option<Arc<Self>> {
        let catalog = &context.catalog;
        let (rules, signer, headers, target) = if id.is_url() {
            (catalog.defaults.clone(), catalog.relay_signer.clone(), Vec::new(), OnceLock::new())
        } else {
            let named = catalog.destination(id)?;
            let signer = match &named.signer {
                Some(signer) => signer.clone(),
                None => {
                    Signer::new(vec![SigningKey::parse(&context.registration(id)?.secret).ok()?])
                }
            };
            let target = context.egress.target(&named.url, Trust::Trusted);
            (named.rules.clone(), signer, named.headers.clone(), target.into())
        };
        let (context, signer) = (context.clone(), signer.prepare());
        Some(Arc::new(Self {
            context,
            destination: id,
            rules,
            signer,
            headers,
            large_turn: Semaphore::new(1),
            target,
        }))
    }

    pub fn target(&self, stored_url: Option<&str>) -> Option<&Target> {
        self.target.get().or_else(|| {
            let url = url::Url::parse(stored_url?).ok()?;
            Some(self.target.get_or_init(|| self.context.egress.target(&url, Trust::Guarded)))
        })
    }
}
