//! A message as templates see it: the same names and values as expressions have.

use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelString, CelUInt};
use cel::common::value::Val;
use cel::context::VariableResolver;
use minijinja::Value;

use crate::expr::Subject;
use crate::expr::prepare::VARIABLES;

pub fn of(subject: &Subject<'_>, with_body: bool) -> Result<Value, String> {
    if with_body {
        subject.tree()?;
    }
    let names = VARIABLES.into_iter().filter(|name| with_body || *name != "body");
    let known = |name| Some((name, convert(subject.resolve(name)?.as_ref())));
    Ok(Value::from_pairs(names.filter_map(known)))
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
