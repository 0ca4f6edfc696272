//! Gives a message its type, tenant, key and id by its source's expressions.

use std::borrow::Cow;

use crate::config::{Label, Labels};
use crate::expr::{Expression, Subject};

/// The longest type, tenant, key, idempotency key or correlation id, in bytes.
pub const MAX_LABEL: usize = 512;

#[derive(Default)]
pub(super) struct Labelled<'a> {
    pub id: Option<Cow<'a, str>>,
    /// Why the first expression that failed did so.
    pub failure: Option<String>,
    pub tenant_is_unknown: bool,
}

type Found<'a> = Result<Option<Cow<'a, str>>, String>;

/// Each expression sees the labels before it.
pub(super) fn apply<'a>(labels: &Labels, subject: &mut Subject<'a>) -> Labelled<'a> {
    let mut failure = None;
    let mut keep = |name: &str, found: Found<'a>| {
        found.unwrap_or_else(|why| {
            failure.get_or_insert(format!("the source's `{name}` failed: {why}"));
            None
        })
    };
    subject.kind = keep("type", find(&labels.kind, subject));
    let tenant = find_tenant(&labels.tenant, subject);
    let tenant_is_unknown = tenant.is_err();
    subject.tenant = keep("tenant", tenant);
    subject.key = keep("key", find(&labels.key, subject));
    let id = keep("id", find(&labels.id, subject));
    Labelled { id, failure, tenant_is_unknown }
}

fn find<'a>(label: &Label, subject: &Subject<'a>) -> Found<'a> {
    let present = |expression| Ok(text(expression, subject)?.filter(|text| !text.is_empty()));
    match label {
        Label::None => Ok(None),
        Label::Own(expression) => present(expression),
        // The user did not ask for these, so they fail no message.
        Label::Preset(paths) => Ok(paths.iter().find_map(|path| present(path).ok()?)),
    }
}

/// Having no tenant leads to destinations too, so only an expression that says so may cause it.
fn find_tenant<'a>(label: &Label, subject: &Subject<'a>) -> Found<'a> {
    let Label::Own(expression) = label else { return Ok(None) };
    match text(expression, subject)? {
        Some(tenant) if !tenant.is_empty() => Ok(Some(tenant)),
        Some(_) if !expression.is_path() => Ok(None),
        _ => Err("the message lacks the field that it names".into()),
    }
}

fn text<'a>(expression: &Expression, subject: &Subject<'a>) -> Found<'a> {
    match expression.text(subject)? {
        Some(text) if text.len() > MAX_LABEL => Err(format!("it gave over {MAX_LABEL} bytes")),
        text => Ok(text),
    }
}
