//! A named inbound URL.

use smol_str::SmolStr;

use super::Labels;
use super::error::{Invalid, field};
use super::spec::SourceSpec;
use super::value;
use crate::policy::Rate;
use crate::signature::Verifier;

/// The source of what `POST /relay` takes.
pub const API: &str = "api";
pub const BUILT_IN: [&str; 2] = [API, "hookwal"];

#[derive(Debug)]
pub struct Source {
    pub name: SmolStr,
    pub rate: Option<Rate>,
    pub origin: super::Origin,
    /// What `verify` says.
    pub scheme: SmolStr,
    pub verifier: Verifier,
    pub labels: Labels,
}

impl SourceSpec {
    pub fn compile(self, name: &str, catalog: &super::Catalog) -> Result<Source, Invalid> {
        let refuse = |cause| Invalid { path: Vec::new(), cause };
        let name = value::name(name).map_err(refuse)?;
        if BUILT_IN.contains(&name.as_str()) {
            return Err(refuse("this name is reserved; choose another".into()));
        }
        let verifier = self.verifier()?;
        if verifier.provider() == crate::signature::Provider::Twilio && !catalog.has_public_url {
            let cause = "Twilio signs the URL that it calls, so set `server.public_url`";
            return Err(Invalid::new("verify", cause));
        }
        let labels = Labels::compile(&self, verifier.presets())?;
        let scheme = self.verify.as_deref().unwrap_or("").trim().to_ascii_lowercase().into();
        let rate = field("rate", self.rate, value::parse_rate)?;
        Ok(Source { name, origin: Default::default(), scheme, rate, verifier, labels })
    }
}
