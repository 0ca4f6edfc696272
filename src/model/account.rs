//! What is known of an attempt, from its cause and the one text that is stored with it.

use super::Cause;

#[derive(Debug, Default, PartialEq)]
pub struct Account<'a> {
    pub status: Option<u16>,
    /// More on what went wrong.
    pub detail: Option<&'a str>,
    /// The start of the response's body.
    pub response: Option<&'a str>,
}

impl<'a> Account<'a> {
    /// The text of an answer that `success` refused, which alone has all three parts.
    pub fn of_refusal(status: u16, why: &str, response: &[u8]) -> String {
        format!("HTTP {status}: {why}\n{}", String::from_utf8_lossy(response))
    }

    pub fn read(cause: Cause, text: Option<&'a str>) -> Self {
        let refusal = text.filter(|_| cause == Cause::UNSUCCESSFUL);
        match (refusal.and_then(|text| text.split_once('\n')), cause.status()) {
            (Some((detail, response)), _) => Self {
                status: detail.get(5..8).and_then(|digits| digits.parse().ok()),
                detail: Some(detail),
                response: Some(response).filter(|response| !response.is_empty()),
            },
            (None, None) => Self { detail: text, ..Self::default() },
            (None, status) => Self { status, detail: None, response: text },
        }
    }
}
