//! How a source finds a message's id, type, tenant and key.

use super::error::{Invalid, field};
use super::spec::SourceSpec;
use crate::expr::Expression;
use crate::signature::Presets;

#[derive(Debug)]
pub struct Labels {
    pub id: Label,
    /// Without an `id`, the same bytes are a repeat.
    pub id_is_body: bool,
    pub kind: Label,
    pub tenant: Label,
    pub key: Label,
}

#[derive(Debug)]
pub enum Label {
    None,
    Own(Expression),
    /// A provider's paths. The first that is present wins.
    Preset(Vec<Expression>),
}

impl Labels {
    pub(super) fn compile(spec: &SourceSpec, presets: Presets) -> Result<Self, Invalid> {
        let label = |key, text: &Option<String>, paths: &[&str]| {
            let preset = |path: &&str| Expression::compile(path).expect("presets are valid");
            Ok(match field(key, text.as_ref(), Expression::compile)? {
                Some(own) => Label::Own(own),
                None if paths.is_empty() => Label::None,
                None => Label::Preset(paths.iter().map(preset).collect()),
            })
        };
        Ok(Self {
            id: label("id", &spec.id, presets.id)?,
            id_is_body: presets.id_is_body_hash,
            kind: label("type", &spec.kind, presets.kind)?,
            tenant: label("tenant", &spec.tenant, &[])?,
            key: label("key", &spec.key, &[])?,
        })
    }
}
