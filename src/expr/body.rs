//! A body, read only as far as is needed: its outermost members for a path, else a tree.

use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::needs::Needs;
use super::tree::{self, MAX_VALUES, Name, Tree, without_bom};

type Built = Result<Option<Tree>, String>;

pub struct Body<'a> {
    bytes: &'a [u8],
    members: OnceLock<Result<Members<'a>, String>>,
    foreseen: OnceLock<Arc<Needs>>,
    /// Enough for a label and the filters. Past that one whole tree serves all.
    parts: [OnceLock<(Arc<Needs>, Built)>; 2],
    whole: OnceLock<Built>,
}

impl<'a> Body<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let bytes = without_bom(bytes).trim_ascii_start();
        let (members, foreseen, parts, whole) = Default::default();
        Self { bytes, members, foreseen, parts, whole }
    }

    pub fn is_object(&self) -> bool {
        self.bytes.starts_with(b"{")
    }

    /// The JSON text at a path into an object.
    pub fn field(&self, path: &[String]) -> Result<Option<&'a str>, String> {
        let members = self.members.get_or_init(|| {
            let json = str::from_utf8(self.bytes).map_err(unreadable)?;
            serde_json::from_str(json).map_err(unreadable)
        });
        let mut found = members.as_ref()?.get(&path[0]);
        for name in &path[1..] {
            let Some(object) = found.filter(|json| json.starts_with('{')) else { return Ok(None) };
            found = serde_json::from_str::<Members<'a>>(object).map_err(unreadable)?.get(name);
        }
        Ok(found)
    }

    /// Has the next tree built for all of these at once.
    pub fn foresee<'n>(&self, mut all: impl Iterator<Item = &'n Arc<Needs>>) {
        let Some(mut union) = all.next().cloned() else { return };
        for needs in all {
            if !union.covers(needs) {
                Arc::make_mut(&mut union).add(&[], needs);
            }
        }
        self.foreseen.get_or_init(|| union);
    }

    /// A tree with at least what is needed. None if the body is neither JSON nor a form.
    pub fn tree(
        &self,
        needs: &Arc<Needs>,
        content_type: impl Fn() -> Option<String>,
    ) -> Result<Option<&Tree>, String> {
        let wanted = self.foreseen.get().filter(|all| all.covers(needs)).unwrap_or(needs);
        let build = || (wanted.clone(), self.build(wanted, &content_type));
        let mut parts = self.parts.iter().map(|part| part.get_or_init(build));
        let built = match parts.find(|(has, _)| has.covers(needs)) {
            Some((_, part)) => part,
            None => self.whole.get_or_init(|| self.build(&Needs::Whole, &content_type)),
        };
        Ok(built.as_ref()?.as_ref())
    }

    /// Senders mislabel JSON, so its first byte decides.
    fn build(&self, needs: &Needs, content_type: impl Fn() -> Option<String>) -> Built {
        let is_form = |name: String| {
            name.to_ascii_lowercase().starts_with("application/x-www-form-urlencoded")
        };
        match self.bytes {
            [b'{' | b'[', ..] => tree::of_json(self.bytes, needs).map(Some).map_err(unreadable),
            _ if content_type().is_some_and(is_form) => {
                let pairs = || form_urlencoded::parse(self.bytes);
                if pairs().nth(MAX_VALUES).is_some() {
                    return Err(unreadable(tree::too_many()));
                }
                Ok(Some(tree::of_texts(pairs().into_owned())))
            }
            _ => Ok(tree::of_json(self.bytes, needs).ok()),
        }
    }
}

fn unreadable(why: impl std::fmt::Display) -> String {
    format!("the body cannot be read: {why}")
}

/// An object's members, their values checked but not built.
struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'a> Members<'a> {
    /// Of repeated names the last counts, as in the tree and for most receivers.
    fn get(&self, wanted: &str) -> Option<&'a str> {
        self.0.iter().rfind(|(Name(name), _)| name == wanted).map(|&(_, value)| value.get())
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            if self.0.len() == MAX_VALUES {
                return Err(A::Error::custom(tree::too_many()));
            }
            self.0.push(member);
        }
        Ok(self)
    }
}
