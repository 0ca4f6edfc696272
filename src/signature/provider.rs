//! The facts about each provider: how it signs, and where its ids and types are.

use std::time::Duration;

use http::HeaderName;

use super::scheme::{Encoding, Scheme, Stamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    Standard,
    Github,
    Gitlab,
    Stripe,
    Shopify,
    Slack,
    Twilio,
    Meta,
    Zoom,
    Discord,
    Paddle,
    Linear,
    Sendgrid,
    Hmac,
    Basic,
    Token,
    None,
}

/// Paths to a message's id and type. The first that is present wins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Presets {
    pub id: &'static [&'static str],
    pub kind: &'static [&'static str],
    /// The provider sends no id, and repeats the same bytes.
    pub id_is_body_hash: bool,
}

impl Provider {
    pub const NAMES: [(&str, Self); 17] = [
        ("standard", Self::Standard),
        ("github", Self::Github),
        ("gitlab", Self::Gitlab),
        ("stripe", Self::Stripe),
        ("shopify", Self::Shopify),
        ("slack", Self::Slack),
        ("twilio", Self::Twilio),
        ("meta", Self::Meta),
        ("zoom", Self::Zoom),
        ("discord", Self::Discord),
        ("paddle", Self::Paddle),
        ("linear", Self::Linear),
        ("sendgrid", Self::Sendgrid),
        ("hmac", Self::Hmac),
        ("basic", Self::Basic),
        ("token", Self::Token),
        ("none", Self::None),
    ];

    pub(super) fn scheme(self) -> Option<Scheme> {
        let name = HeaderName::from_static;
        let prefixed =
            |header, prefix: &str| Scheme { prefix: prefix.into(), ..Scheme::plain(name(header)) };
        let v0 = |header, time| Scheme {
            stamp: Stamp::Header(name(time)),
            lead: "v0:".into(),
            joint: ":".into(),
            ..prefixed(header, "v0=")
        };
        Some(match self {
            Self::Github | Self::Meta => prefixed("x-hub-signature-256", "sha256="),
            Self::Linear => Scheme::plain(name("linear-signature")),
            Self::Slack => v0("x-slack-signature", "x-slack-request-timestamp"),
            Self::Zoom => v0("x-zm-signature", "x-zm-request-timestamp"),
            Self::Stripe => Scheme {
                stamp: Stamp::Item("t=".into()),
                joint: ".".into(),
                ..prefixed("stripe-signature", "v1=")
            },
            Self::Paddle => Scheme {
                stamp: Stamp::Item("ts=".into()),
                joint: ":".into(),
                separator: b';',
                ..prefixed("paddle-signature", "h1=")
            },
            Self::Shopify => {
                let mut scheme = Scheme::plain(name("x-shopify-hmac-sha256"));
                scheme.headers.push(name("shopify-hmac-sha256"));
                Scheme { encoding: Encoding::Base64, ..scheme }
            }
            _ => return None,
        })
    }

    pub(super) fn tolerance(self) -> Option<Duration> {
        match self {
            // Their own libraries check no time, and their retries may carry the first one.
            Self::Discord | Self::Sendgrid => None,
            Self::Linear => Some(Duration::from_secs(60)),
            _ => Some(Duration::from_secs(300)),
        }
    }

    pub(super) fn presets(self) -> Presets {
        let by_id = |id, kind| Presets { id, kind, id_is_body_hash: false };
        let by_body = |kind| Presets { id: &[], kind, id_is_body_hash: true };
        match self {
            Self::Standard => {
                by_id(&["headers['svix-id']", "headers['webhook-id']"], &["body.type"])
            }
            Self::Github => {
                by_id(&["headers['x-github-delivery']"], &["headers['x-github-event']"])
            }
            Self::Gitlab => by_id(
                &["headers['webhook-id']", "headers['idempotency-key']"],
                &["body.object_kind", "headers['x-gitlab-event']"],
            ),
            Self::Stripe => by_id(&["body.id"], &["body.type"]),
            Self::Shopify => by_id(
                &["headers['x-shopify-webhook-id']", "headers['shopify-webhook-id']"],
                &["headers['x-shopify-topic']", "headers['shopify-topic']"],
            ),
            Self::Slack => by_id(
                &["body.event_id", "body.trigger_id"],
                &["body.event.type", "body.type", "body.command"],
            ),
            Self::Twilio => by_id(&["headers['i-twilio-idempotency-token']"], &[]),
            Self::Paddle => by_id(&["body.event_id"], &["body.event_type"]),
            Self::Linear => {
                by_id(&["headers['linear-delivery']"], &["headers['linear-event']", "body.type"])
            }
            Self::Meta => by_body(&["body.object"]),
            Self::Zoom => by_body(&["body.event"]),
            Self::Discord => by_body(&["body.event.type"]),
            Self::Sendgrid => by_body(&[]),
            Self::Hmac | Self::Basic | Self::Token | Self::None => Presets::default(),
        }
    }
}
