//! A message as templates see it: the same names and values as expressions have.

use std::sync::Arc;

use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelString, CelUInt};
use cel::common::value::Val;
use cel::context::VariableResolver;
use minijinja::Value;
use minijinja::machinery::{Instruction, Instructions};

use super::program::steps;
use crate::expr::Subject;
use crate::expr::needs::Needs;
use crate::expr::prepare::VARIABLES;
use crate::expr::subject::View;

/// What of a message one template looks at.
#[derive(Default)]
pub struct Scope {
    names: Vec<&'static str>,
    needs: Arc<Needs>,
}

impl Scope {
    /// For a program that has no meter in it yet.
    pub fn of(program: &Instructions<'_>) -> Self {
        use Instruction::{GetAttr, GetItem, LoadConst, Lookup};
        let (steps, mut needs) = (steps(program).collect::<Vec<_>>(), Needs::default());
        for at in (0..steps.len()).filter(|&at| matches!(steps[at], Lookup("body"))) {
            let (mut path, mut rest) = (Vec::new(), &steps[at + 1..]);
            while let Some((field, after)) = match rest {
                [GetAttr(field), after @ ..] => Some((*field, after)),
                [LoadConst(field), GetItem, after @ ..] => field.as_str().zip(Some(after)),
                _ => None,
            } {
                path.push(field.to_owned());
                rest = after;
            }
            needs.add(&path, &Needs::Whole);
        }
        let is_used =
            |name: &&str| steps.iter().any(|step| matches!(step, Lookup(it) if it == name));
        Self { names: VARIABLES.into_iter().filter(is_used).collect(), needs: needs.into() }
    }

    /// A template that never looks at the body works on any body.
    pub fn fill(&self, subject: &Subject<'_>) -> Result<Value, String> {
        if self.names.contains(&"body") {
            subject.tree(&self.needs)?;
        }
        let view = View(subject, &self.needs);
        let known = |&name| Some((name, convert(view.resolve(name)?.as_ref())));
        Ok(Value::from_pairs(self.names.iter().filter_map(known)))
    }
}

fn convert(value: &dyn Val) -> Value {
    if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().into()
    } else if let Some(number) = value.downcast_ref::<CelInt>() {
        (*number.inner()).into()
    } else if let Some(number) = value.downcast_ref::<CelUInt>() {
        (*number.inner()).into()
    } else if let Some(number) = value.downcast_ref::<CelDouble>() {
        (*number.inner()).into()
    } else if let Some(truth) = value.downcast_ref::<CelBool>() {
        (*truth.inner()).into()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| convert(item.as_ref())).collect()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let members = map.inner().iter();
        Value::from_pairs(members.map(|(key, item)| (convert(key.inner()), convert(item.as_ref()))))
    } else {
        ().into()
    }
}
