//! The headers of an attempt, checked by the Standard Webhooks project's own library.

use standardwebhooks::Webhook;

use crate::support::*;

const SECRET: &str = "whsec_c2lnbmluZy1rZXktb2YtdGhlLXRlc3Rz";
const OTHER_SECRET: &str = "whsec_YW5vdGhlci1rZXktb2YtdGhlLXRlc3Rz";

fn verifies(secret: &str, seen: &Seen) -> bool {
    Webhook::new(secret).unwrap().verify(&seen.body, &seen.headers).is_ok()
}

#[test]
fn each_attempt_is_a_post_signed_afresh_with_every_secret() {
    let receiver = Receiver::in_turn([retry_after(500, "2")]);
    let secrets = format!("secrets = ['{SECRET}', '{OTHER_SECRET}']");
    let relay = Relay::start(&app(&receiver, &[&secrets, "headers = { x-configured = 'a' }"]));
    let envelope = json!({"destination": "app", "headers": {"x-extra": "b"}, "body": {"é": 1}});
    let sent = relay.accept(envelope);

    let seen = receiver.wait(2);
    for (attempt, seen) in (1..).zip(&seen) {
        assert!(verifies(SECRET, seen) && verifies(OTHER_SECRET, seen));
        assert_eq!((&*seen.line, seen.attempt()), ("POST /hook HTTP/1.1", attempt));
        for (name, value) in [
            ("webhook-id", text(&sent["id"])),
            ("idempotency-key", text(&sent["deliveries"][0]["id"])),
            ("content-type", "application/json"),
            ("x-configured", "a"),
            ("x-extra", "b"),
        ] {
            assert_eq!(seen.header(name), Some(value));
        }
    }
    assert!(seen[0].header("webhook-timestamp") < seen[1].header("webhook-timestamp"));
}

#[test]
fn a_destination_without_secrets_gets_a_lasting_one_of_its_own() {
    let receiver = Receiver::always(Status(200));
    let config = app(&receiver, &[]) + &destination("other", &receiver.url(), &[]);
    let secret = |relay: &Relay, name: &str| {
        text(&relay.get(&format!("/destinations/{name}/secret"))["secret"]).to_owned()
    };
    let mut relay = Relay::start(&config);
    let own = secret(&relay, "app");
    relay.crash_and_restart();
    relay.inbound("x").header("webhook-signature", "v1,the-senders").send().expect(200);

    let seen = &receiver.wait(1)[0];
    assert!(verifies(&own, seen));
    assert!(!verifies(&secret(&relay, "other"), seen));
    assert!(!verifies(&secret(&Relay::start(&config), "app"), seen));
}

#[test]
fn the_relay_secret_signs_what_goes_to_a_url() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&format!("{ALLOW_LOOPBACK}[relay]\nsecrets = ['{SECRET}']"));
    relay.accept(json!({"url": receiver.url(), "body": 1}));
    assert!(verifies(SECRET, &receiver.wait(1)[0]));
}

#[test]
fn a_body_that_is_not_text_is_signed_as_bytes() {
    use aws_lc_rs::hmac;
    use data_encoding::BASE64;

    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[&format!("secrets = ['{SECRET}']")]));
    let body: Vec<u8> = (0..=255).collect();
    let id = relay.inbound(&body[..]).send().message_id();

    // The library takes only UTF-8, so this follows the specification directly.
    let seen = &receiver.wait(1)[0];
    let prefix = format!("{id}.{}.", seen.header("webhook-timestamp").unwrap());
    let key = BASE64.decode(SECRET.trim_start_matches("whsec_").as_bytes()).unwrap();
    let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
    let tag = hmac::sign(&key, &[prefix.as_bytes(), &body].concat());
    let expected = format!("v1,{}", BASE64.encode(tag.as_ref()));
    assert_eq!(seen.header("webhook-signature").unwrap(), expected);
}
