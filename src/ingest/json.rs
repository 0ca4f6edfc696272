//! JSON request bodies, with errors that name the field and repeat no value.

use serde::Deserialize;

use super::{Code, Rejection};
use crate::expr::without_bom;

pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Rejection> {
    let json = without_bom(bytes);
    serde_json::from_slice(json).map_err(|error| {
        // Keeping track of the path is slow, so it is done only to explain a failure.
        let tracked = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        let path =
            tracked.err().map(|error| error.path().to_string()).filter(|path| path.len() > 1);
        let place = path.map_or_else(String::new, |path| format!(" at `{path}`"));
        let text = error.to_string();
        let cause = match text.rfind(", expected ") {
            Some(at) if text.starts_with("invalid ") => &text[at + 2..],
            _ => &text,
        };
        Code::MALFORMED.because(format!("bad JSON{place}: {cause}"))
    })
}
