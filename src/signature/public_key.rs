//! Discord and SendGrid, which sign the time and the body with a private key.

use std::time::Duration;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ED25519, ParsedPublicKey};
use http::HeaderName;

use super::call::{Call, Denial, matched, seconds};
use super::scheme::Encoding;
use super::setup::{BadSetup, parse_each};

pub(super) struct PublicKeys {
    keys: Vec<ParsedPublicKey>,
    signature: HeaderName,
    time: HeaderName,
    encoding: Encoding,
}

impl PublicKeys {
    pub fn discord(secrets: &[String]) -> Result<Self, BadSetup> {
        let expected = "expected the application's public key, 64 hex digits";
        let key = |text: &str| ed25519(&Encoding::Hex.decode(text.as_bytes())?);
        Ok(Self {
            keys: parse_each(secrets, expected, key)?,
            signature: HeaderName::from_static("x-signature-ed25519"),
            time: HeaderName::from_static("x-signature-timestamp"),
            encoding: Encoding::Hex,
        })
    }

    pub fn sendgrid(secrets: &[String]) -> Result<Self, BadSetup> {
        let expected = "expected the verification key as SendGrid shows it, in base64";
        let key = |text: &str| {
            let der = Encoding::Base64.decode(text.as_bytes())?;
            ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der).ok()
        };
        Ok(Self {
            keys: parse_each(secrets, expected, key)?,
            signature: HeaderName::from_static("x-twilio-email-event-webhook-signature"),
            time: HeaderName::from_static("x-twilio-email-event-webhook-timestamp"),
            encoding: Encoding::Base64,
        })
    }

    pub fn check(&self, call: Call<'_>, tolerance: Option<Duration>) -> Result<(), Denial> {
        let signature = self.encoding.decode(call.require(&self.signature)?);
        let signature = signature.ok_or_else(|| Denial::Header(self.signature.clone()))?;
        let time = call.require(&self.time)?;
        // Nothing parts the time from the body, so only digits may count as the time.
        call.check_time(Some(seconds(time).ok_or(Denial::Stale)?), tolerance)?;
        let Some(body) = call.body else { return Ok(()) };
        matched(any_signed(&self.keys, &[time, body].concat(), &signature))
    }
}

pub(super) fn ed25519(bytes: &[u8]) -> Option<ParsedPublicKey> {
    ParsedPublicKey::new(&ED25519, <&[u8; 32]>::try_from(bytes).ok()?).ok()
}

pub(super) fn any_signed(keys: &[ParsedPublicKey], message: &[u8], signature: &[u8]) -> bool {
    keys.iter().any(|key| key.verify_sig(message, signature).is_ok())
}
