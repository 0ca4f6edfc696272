//! The keys of a source that say who may send.

use aws_lc_rs::hmac;
use http::HeaderName;
use smol_str::SmolStr;

use super::error::{Invalid, field, list};
use super::spec::{HmacSpec, SourceSpec};
use super::value::{choice, period};
use crate::signature::{BadSetup, Encoding, Provider, Scheme, Setup, Stamp, Token, Verifier};

impl SourceSpec {
    pub(super) fn verifier(&self) -> Result<Verifier, Invalid> {
        let missing =
            r#"needs `verify`: a provider such as "github", "token", or "none" to let anyone send"#;
        let provider =
            field("verify", self.verify.as_ref(), |text| choice(text, &Provider::NAMES))?
                .ok_or_else(|| Invalid::new("verify", missing))?;
        let scheme = self.hmac.as_ref().map(HmacSpec::compile).transpose();
        let setup = Setup {
            secrets: list("secrets", self.secrets.clone(), secret)?.unwrap_or_default(),
            tolerance: field("tolerance", self.tolerance.as_ref(), period)?,
            endpoint_id: field("endpoint_id", self.endpoint_id.as_ref(), endpoint_id)?,
            verify_token: field("verify_token", self.verify_token.as_ref(), secret)?
                .map(|text| Token::new(&text)),
            scheme: scheme.map_err(|error| error.within("hmac"))?,
        };
        Verifier::new(provider, setup).map_err(|error| match error {
            BadSetup::Secret(at, cause) => Invalid::new(at, cause).within("secrets"),
            BadSetup::Key(key, cause) => Invalid::new(key, cause),
        })
    }
}

impl HmacSpec {
    fn compile(&self) -> Result<Scheme, Invalid> {
        let header = field("header", self.header.as_ref(), header_name)?
            .ok_or_else(|| Invalid::new("header", "needs `header`, which holds the signature"))?;
        let stamp = match (
            field("timestamp_header", self.timestamp_header.as_ref(), header_name)?,
            field("timestamp_prefix", self.timestamp_prefix.as_ref(), prefix)?,
        ) {
            (None, None) => Stamp::None,
            (Some(name), None) => Stamp::Header(name),
            (None, Some(prefix)) => Stamp::Item(prefix),
            (Some(_), Some(_)) => {
                return Err(Invalid::new("timestamp_prefix", "remove this or `timestamp_header`"));
            }
        };
        let (lead, joint) = signed(self.signed.as_deref(), !matches!(stamp, Stamp::None))
            .map_err(|cause| Invalid::new("signed", cause))?;
        let algorithms = [
            ("sha256", hmac::HMAC_SHA256),
            ("sha512", hmac::HMAC_SHA512),
            ("sha1", hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
        ];
        let encodings = [("hex", Encoding::Hex), ("base64", Encoding::Base64)];
        let plain = Scheme::plain(header);
        let scheme = Scheme {
            algorithm: field("algorithm", self.algorithm.as_ref(), |t| choice(t, &algorithms))?
                .unwrap_or(plain.algorithm),
            encoding: field("encoding", self.encoding.as_ref(), |t| choice(t, &encodings))?
                .unwrap_or(plain.encoding),
            prefix: field("prefix", self.prefix.as_ref(), prefix)?.unwrap_or_default(),
            separator: field("separator", self.separator.as_ref(), separator)?
                .unwrap_or(plain.separator),
            stamp,
            lead: lead.into(),
            joint: joint.into(),
            ..plain
        };
        if scheme.prefix.as_bytes().contains(&scheme.separator) {
            return Err(Invalid::new("prefix", "holds the `separator`; set that to another mark"));
        }
        Ok(scheme)
    }
}

/// The text before the time, and that between the time and the body.
fn signed(template: Option<&str>, is_timed: bool) -> Result<(&str, &str), &'static str> {
    let template = template.unwrap_or(if is_timed { "{timestamp}.{body}" } else { "{body}" });
    let start = template.strip_suffix("{body}").ok_or("must end with `{body}`")?;
    let (lead, joint) = match (start.split_once("{timestamp}"), is_timed) {
        (Some(parts), true) => parts,
        (None, false) => (start, ""),
        (Some(_), false) => return Err("needs `timestamp_header` or `timestamp_prefix`"),
        (None, true) => return Err("must hold `{timestamp}`: an unsigned time proves nothing"),
    };
    if lead.contains('{') || joint.contains('{') {
        return Err("may hold only `{timestamp}` and `{body}`, once each");
    }
    Ok((lead, joint))
}

fn header_name(text: &str) -> Result<HeaderName, String> {
    text.trim().parse().map_err(|_| "expected the name of a header".into())
}

fn prefix(text: &str) -> Result<SmolStr, String> {
    let is_printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    is_printable.then(|| text.into()).ok_or_else(|| "expected printable ASCII".into())
}

fn separator(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        &[mark @ (b',' | b';' | b' ')] => Ok(mark),
        _ => Err(r#"expected "," or ";" or " ""#.into()),
    }
}

fn endpoint_id(text: &str) -> Result<String, String> {
    let is_valid = !text.is_empty() && !text.contains('.');
    is_valid.then(|| text.into()).ok_or_else(|| "expected the sender's id, without a dot".into())
}

/// Trimmed, because a secret read from a file often ends in a newline that no header can carry.
fn secret(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("a secret must not be empty".into()),
        secret => Ok(secret.into()),
    }
}
