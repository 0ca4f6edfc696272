//! Standard Webhooks signatures, `v1` (HMAC-SHA256) and `v1a` (ed25519), over `id.timestamp.body`.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::hmac;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use bytes::Bytes;
use http::HeaderValue;

use super::scheme::sign;

const PREFIX: &str = "whsec_";
const MIN_KEY_BYTES: usize = 16;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "a signing secret is `{PREFIX}` followed by at least {MIN_KEY_BYTES} bytes in base64, \
     or `whsk_` and an ed25519 key of 32 or 64 bytes; \
     make one with: echo {PREFIX}$(openssl rand -base64 32)"
)]
pub struct BadSigningKey;

#[derive(Clone)]
pub struct SigningKey(Key<Box<[u8]>>);

/// A shared key rests as bytes, because a prepared `hmac::Key` takes over a kilobyte.
#[derive(Clone)]
enum Key<Shared> {
    Shared(Shared),
    Private(Arc<Ed25519KeyPair>),
}

impl SigningKey {
    pub fn parse(secret: &str) -> Result<Self, BadSigningKey> {
        let decode =
            |prefix| STANDARD_PAD_INDIFFERENT.decode(secret.trim().strip_prefix(prefix)?).ok();
        if let Some(bytes) = decode("whsk_") {
            // Svix puts the public key after the seed.
            let pair = match bytes.split_at_checked(32).ok_or(BadSigningKey)? {
                (seed, []) => Ed25519KeyPair::from_seed_unchecked(seed),
                (seed, public) => Ed25519KeyPair::from_seed_and_public_key(seed, public),
            };
            return pair.map(|pair| Self(Key::Private(pair.into()))).map_err(|_| BadSigningKey);
        }
        let bytes = decode(PREFIX).filter(|bytes| bytes.len() >= MIN_KEY_BYTES);
        Ok(Self(Key::Shared(bytes.ok_or(BadSigningKey)?.into())))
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
        self.0.first().map(|key| match &key.0 {
            Key::Shared(bytes) => format!("{PREFIX}{}", STANDARD.encode(bytes)),
            Key::Private(pair) => format!("whpk_{}", STANDARD.encode(pair.public_key())),
        })
    }

    pub fn prepare(&self) -> ReadySigner {
        let ready = self.0.iter().map(|key| match &key.0 {
            Key::Shared(bytes) => Key::Shared(hmac::Key::new(hmac::HMAC_SHA256, bytes)),
            Key::Private(pair) => Key::Private(pair.clone()),
        });
        ReadySigner(ready.collect())
    }
}

/// A signer for a destination that is at work: larger, and quicker.
pub struct ReadySigner(Vec<Key<hmac::Key>>);

impl ReadySigner {
    /// The value of `webhook-signature`, or `None` without keys.
    pub fn sign(&self, id: &[u8], timestamp: &[u8], body: &[u8]) -> Option<HeaderValue> {
        // With no spare capacity, `Bytes` takes the vector over without allocating again.
        let lengths = self.0.iter().map(|key| match key {
            Key::Shared(_) => " v1,".len() + 44,
            Key::Private(_) => " v1a,".len() + 88,
        });
        let mut text = String::with_capacity(lengths.sum::<usize>().checked_sub(1)?);
        let parts = [id, b".", timestamp, b".", body];
        for key in &self.0 {
            let mut add = |version, signature: &[u8]| {
                text.extend([if text.is_empty() { "" } else { " " }, version]);
                STANDARD.encode_string(signature, &mut text);
            };
            match key {
                Key::Shared(key) => add("v1,", sign(key, &parts).as_ref()),
                Key::Private(pair) => add("v1a,", pair.sign(&parts.concat()).as_ref()),
            }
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
