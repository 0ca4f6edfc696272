//! Standard Webhooks `v1` signatures: HMAC-SHA256 over `id.timestamp.body`.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use bytes::Bytes;
use http::HeaderValue;

const PREFIX: &str = "whsec_";
const MIN_KEY_BYTES: usize = 16;
/// `v1,` and a digest in base64.
const SIGNATURE_LEN: usize = 3 + 44;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "a signing secret is `{PREFIX}` followed by at least {MIN_KEY_BYTES} bytes in base64; \
     make one with: echo {PREFIX}$(openssl rand -base64 32)"
)]
pub struct BadSigningKey;

/// Kept as bytes, because a prepared `hmac::Key` takes over a kilobyte for each destination.
#[derive(Clone)]
pub struct SigningKey(Box<[u8]>);

impl SigningKey {
    pub fn parse(secret: &str) -> Result<Self, BadSigningKey> {
        let encoded = secret.trim().strip_prefix(PREFIX).ok_or(BadSigningKey)?;
        match STANDARD_PAD_INDIFFERENT.decode(encoded) {
            Ok(bytes) if bytes.len() >= MIN_KEY_BYTES => Ok(Self(bytes.into())),
            _ => Err(BadSigningKey),
        }
    }

    pub fn generate_secret() -> String {
        format!("{PREFIX}{}", STANDARD.encode(super::random_bytes()))
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SigningKey(..)")
    }
}

/// Signs with every key, so that a receiver can move from one to the next.
#[derive(Clone, Debug, Default)]
pub struct Signer(Arc<[SigningKey]>);

impl Signer {
    pub fn new(keys: Vec<SigningKey>) -> Self {
        Self(keys.into())
    }

    /// The first key, as its receiver needs it.
    pub fn secret(&self) -> Option<String> {
        self.0.first().map(|key| format!("{PREFIX}{}", STANDARD.encode(&key.0)))
    }

    pub fn prepare(&self) -> ReadySigner {
        ReadySigner(self.0.iter().map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key.0)).collect())
    }
}

/// A signer for a destination that is at work: larger, and quicker.
pub struct ReadySigner(Vec<hmac::Key>);

impl ReadySigner {
    /// The value of `webhook-signature`, or `None` without keys.
    pub fn sign(&self, id: &[u8], timestamp: &[u8], body: &[u8]) -> Option<HeaderValue> {
        // With no spare capacity, `Bytes` takes the vector over without allocating again.
        let mut text = vec![b' '; (self.0.len() * (SIGNATURE_LEN + 1)).checked_sub(1)?];
        for (key, text) in self.0.iter().zip(text.chunks_mut(SIGNATURE_LEN + 1)) {
            let mut context = hmac::Context::with_key(key);
            for part in [id, b".", timestamp, b".", body] {
                context.update(part);
            }
            text[..3].copy_from_slice(b"v1,");
            STANDARD.encode_slice(context.sign(), &mut text[3..]).expect("the digest fits");
        }
        Some(HeaderValue::from_maybe_shared(Bytes::from(text)).expect("base64 suits a header"))
    }
}

#[cfg(test)]
mod tests {
    use standardwebhooks::Webhook;

    use super::*;

    fn signer(secrets: &[&str]) -> ReadySigner {
        Signer::new(secrets.iter().map(|secret| SigningKey::parse(secret).unwrap()).collect())
            .prepare()
    }

    #[test]
    fn gives_the_published_signature_as_the_official_library_does() {
        let (secret, id) =
            ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek");
        let body = br#"{"test": 2432232314}"#;
        let ours = signer(&[secret]).sign(id.as_bytes(), b"1614265330", body).unwrap();
        assert_eq!(ours, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        assert_eq!(ours, Webhook::new(secret).unwrap().sign(id, 1614265330, body).unwrap());
    }

    #[test]
    fn every_key_signs_and_no_key_gives_no_header() {
        let secrets = [SigningKey::generate_secret(), SigningKey::generate_secret()];
        let theirs =
            secrets.each_ref().map(|s| Webhook::new(s).unwrap().sign("m", 7, b"").unwrap());
        let unpadded = secrets[1].trim_end_matches('=');
        assert_ne!(theirs[0], theirs[1]);
        assert_eq!(
            signer(&[&secrets[0], unpadded]).sign(b"m", b"7", b"").unwrap(),
            theirs.join(" ")
        );
        assert_eq!(Signer::default().prepare().sign(b"m", b"7", b""), None);
    }

    #[test]
    fn malformed_and_short_secrets_are_refused() {
        for secret in ["", "whsec_", "whsec_c2hvcnQ=", "whsec_!!", "MfKQ9r8GKYqrTwjUPD8ILPZIo2La"] {
            assert!(SigningKey::parse(secret).is_err(), "{secret}");
        }
    }
}
