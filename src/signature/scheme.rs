//! HMAC signatures: a scheme is data, and one verifier serves them all.

use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::call::{Call, Denial, matched, seconds};

#[derive(Clone, Copy)]
pub enum Encoding {
    Hex,
    Base64,
}

impl Encoding {
    pub(super) fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Hex => HEX.decode(text).ok(),
            Self::Base64 => BASE64.decode(text).ok(),
        }
    }

    pub(super) fn encode(self, bytes: impl AsRef<[u8]>) -> String {
        match self {
            Self::Hex => HEX.encode(bytes.as_ref()),
            Self::Base64 => BASE64.encode(bytes),
        }
    }
}

/// Where the signed time is, in Unix seconds.
pub enum Stamp {
    None,
    Header(HeaderName),
    /// The item with this prefix in the signature header.
    Item(SmolStr),
}

pub struct Scheme {
    /// The first that a request has holds its signatures.
    pub headers: Vec<HeaderName>,
    pub algorithm: hmac::Algorithm,
    pub encoding: Encoding,
    /// What stands before each signature.
    pub prefix: SmolStr,
    /// What stands between the header's items.
    pub separator: u8,
    pub stamp: Stamp,
    /// The signed text is `lead`, the time, `joint` and the body.
    pub lead: SmolStr,
    pub joint: SmolStr,
}

/// What a request says of itself.
struct Claim<'a> {
    header: &'a HeaderName,
    time: &'a [u8],
    signatures: Signatures,
}

pub(super) type Signatures = SmallVec<[Vec<u8>; 2]>;

impl Scheme {
    /// SHA-256 of the body alone, in hex.
    pub fn plain(header: HeaderName) -> Self {
        Self {
            headers: vec![header],
            algorithm: hmac::HMAC_SHA256,
            encoding: Encoding::Hex,
            prefix: SmolStr::default(),
            separator: b',',
            stamp: Stamp::None,
            lead: SmolStr::default(),
            joint: SmolStr::default(),
        }
    }

    fn claim<'a>(&'a self, headers: &'a HeaderMap) -> Result<Claim<'a>, Denial> {
        let header = self.headers.iter().find(|name| headers.contains_key(*name));
        let header = header.unwrap_or(&self.headers[0]);
        let items = |prefix| items(headers, header, self.separator, prefix);
        let signatures: Signatures =
            items(&self.prefix).filter_map(|text| self.encoding.decode(text)).collect();
        if signatures.is_empty() {
            return Err(Denial::Header(header.clone()));
        }
        let time = match &self.stamp {
            Stamp::None => Ok(&[][..]),
            Stamp::Header(name) => headers.get(name).map(HeaderValue::as_bytes).ok_or(name),
            Stamp::Item(prefix) => items(prefix).next().ok_or(header),
        };
        Ok(Claim { header, time: time.map_err(|name| Denial::Header(name.clone()))?, signatures })
    }

    fn signed<'a>(&'a self, time: &'a [u8], body: &'a [u8]) -> [&'a [u8]; 4] {
        [self.lead.as_bytes(), time, self.joint.as_bytes(), body]
    }
}

pub(super) struct Hmac {
    scheme: Scheme,
    /// Never empty.
    keys: Vec<hmac::Key>,
}

impl Hmac {
    pub fn new(scheme: Scheme, secrets: &[String]) -> Self {
        Self { keys: prepare(scheme.algorithm, secrets), scheme }
    }

    pub fn reads(&self, name: &HeaderName) -> bool {
        let Scheme { headers, stamp, .. } = &self.scheme;
        headers.contains(name) || matches!(stamp, Stamp::Header(time) if time == name)
    }

    pub fn is_timed(&self) -> bool {
        !matches!(self.scheme.stamp, Stamp::None)
    }

    /// Gives the key that signed, once there is a body.
    pub fn check(
        &self,
        call: Call<'_>,
        tolerance: Option<Duration>,
    ) -> Result<Option<&hmac::Key>, Denial> {
        let claim = self.scheme.claim(&call.request.headers)?;
        if self.is_timed() {
            call.check_time(seconds(claim.time), tolerance)?;
        }
        let Some(body) = call.body else { return Ok(None) };
        let key = self.key_of(&claim, body);
        matched(key.is_some()).map(|()| key)
    }

    fn key_of(&self, claim: &Claim<'_>, body: &[u8]) -> Option<&hmac::Key> {
        find_key(&self.keys, &self.scheme.signed(claim.time, body), &claim.signatures)
    }

    /// Replaces a timed signature with one made at `now`, by the key that made it. Any other key would
    /// vouch for a message that it never checked, as when a source's name has changed hands.
    pub fn renew(&self, headers: &mut HeaderMap, body: &[u8], now: &HeaderValue) -> Option<()> {
        let scheme = &self.scheme;
        let claim = self.is_timed().then(|| scheme.claim(headers))?.ok()?;
        let tag = sign(self.key_of(&claim, body)?, &scheme.signed(now.as_bytes(), body));
        let header = claim.header.clone();
        drop(claim);
        let mut value = Vec::with_capacity(128);
        match &scheme.stamp {
            Stamp::Item(prefix) => {
                value.extend([prefix.as_bytes(), now.as_bytes(), &[scheme.separator]].concat());
            }
            Stamp::Header(name) => _ = headers.insert(name, now.clone()),
            Stamp::None => {}
        }
        value.extend_from_slice(scheme.prefix.as_bytes());
        value.extend_from_slice(scheme.encoding.encode(tag).as_bytes());
        headers.insert(header, value.try_into().ok()?);
        Some(())
    }
}

/// What follows `prefix` in each item of a header, over all its lines.
pub(super) fn items<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
    separator: u8,
    prefix: &'a str,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    lines
        .flat_map(move |line| line.as_bytes().split(move |&byte| byte == separator))
        .filter_map(|item| item.trim_ascii().strip_prefix(prefix.as_bytes()))
}

pub(super) fn prepare(algorithm: hmac::Algorithm, secrets: &[String]) -> Vec<hmac::Key> {
    secrets.iter().map(|secret| hmac::Key::new(algorithm, secret.as_bytes())).collect()
}

pub(super) fn sign(key: &hmac::Key, parts: &[&[u8]]) -> hmac::Tag {
    let mut context = hmac::Context::with_key(key);
    for part in parts.iter().filter(|part| !part.is_empty()) {
        context.update(part);
    }
    context.sign()
}

/// The key that made one of the signatures. Each key hashes once, however many are offered.
pub(super) fn find_key<'k>(
    keys: &'k [hmac::Key],
    parts: &[&[u8]],
    signatures: &[Vec<u8>],
) -> Option<&'k hmac::Key> {
    keys.iter().find(|key| {
        let tag = sign(key, parts);
        signatures.iter().any(|offered| verify_slices_are_equal(tag.as_ref(), offered).is_ok())
    })
}
