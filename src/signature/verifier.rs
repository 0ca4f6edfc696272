//! How a source tells its senders from strangers.

use http::{HeaderMap, HeaderValue};

use super::token::{Token, bearers};

#[derive(Clone, Debug)]
pub enum Verifier {
    None,
    Token(Vec<Token>),
}

impl Verifier {
    pub fn verify(&self, headers: &HeaderMap, query: Option<&str>, _body: &[u8]) -> bool {
        match self {
            Self::None => true,
            Self::Token(tokens) => offers_token(tokens, headers, query.unwrap_or("")),
        }
    }
}

fn offers_token(tokens: &[Token], headers: &HeaderMap, query: &str) -> bool {
    let known = |offered: &[u8]| tokens.iter().any(|token| token.matches(offered));
    // A base64 token pasted into a URL has its `+` decoded as a space.
    let known_in_url =
        |text: &str| known(text.as_bytes()) || known(text.replace(' ', "+").as_bytes());
    bearers(headers).any(known)
        || headers.get_all("x-hookwal-token").iter().map(HeaderValue::as_bytes).any(known)
        || form_urlencoded::parse(query.as_bytes())
            .any(|(name, value)| name == "token" && known_in_url(&value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(headers: &[(&str, &str)], query: Option<&str>) -> bool {
        let headers = headers.iter().map(|(n, v)| (n.parse().unwrap(), v.parse().unwrap()));
        let verifier = Verifier::Token(vec![Token::new("old"), Token::new("a+b/c")]);
        verifier.verify(&headers.collect(), query, b"")
    }

    #[test]
    fn every_offered_token_is_tried_against_every_secret() {
        let wrong = ("authorization", "Bearer wrong");
        assert!(passes(&[wrong, ("authorization", "Bearer old")], None));
        assert!(passes(&[wrong, ("x-hookwal-token", "no"), ("x-hookwal-token", "a+b/c")], None));
        assert!(passes(&[wrong], Some("token=no&token=a%2Bb%2Fc")));
        assert!(passes(&[], Some("x=1&token=a+b/c")));
    }

    #[test]
    fn a_request_without_a_known_token_passes_only_an_open_source() {
        assert!(!passes(&[], None));
        assert!(!passes(&[("authorization", "Basic old")], Some("token=&other=old")));
        assert!(Verifier::None.verify(&HeaderMap::new(), None, b""));
    }
}
