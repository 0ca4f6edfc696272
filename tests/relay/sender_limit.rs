//! `sender_rate`, a source's `rate`, and whose address counts.

use crate::support::*;

#[test]
fn each_envelope_counts_against_its_token() {
    let relay = Relay::start("[server]\nsender_rate = '3/h'");
    let array = |len| relay.envelope(json!(vec![json!({"type": "t", "body": 1}); len])).send();
    array(4).expect_error(413);
    array(2).expect(202);
    array(2).expect_error(429);
    array(1).expect(202);
    let wait: u64 = array(1).expect(429).header("retry-after").unwrap().parse().unwrap();
    assert!((3000..=3600).contains(&wait), "{wait}");
    relay.wait_stats(json!({"accepted": 3}));
    assert!(relay.metrics().contains("\"rate_limited\"} 2"));
}

#[test]
fn strangers_cannot_use_up_the_rate_of_a_source() {
    let relay = Relay::start("[sources.shop]\nverify = 'token'\nsecrets = ['s']\nrate = '1/h'");
    let post = relay.anonymous("POST", "/in/shop").body("x");
    post.send().expect_error(401);
    post.clone().bearer("s").send().expect(200);
    post.bearer("s").send().expect_error(429);
}

#[test]
fn an_untrusted_senders_forwarding_headers_count_for_nothing() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&(app(&receiver, &[]) + "[server]\nsender_rate = '1/h'"));
    let post = relay.inbound("x").header("x-real-ip", "192.0.2.1");
    post.clone().header("x-forwarded-for", "192.0.2.1").send().expect(200);
    post.header("x-forwarded-for", "192.0.2.2").send().expect_error(429);
    let seen = &receiver.wait(1)[0];
    assert_eq!((seen.header("x-forwarded-for"), seen.header("x-real-ip")), (None, None));
}

#[test]
fn behind_a_trusted_proxy_each_client_has_its_own_limit() {
    let receiver = Receiver::always(Status(200));
    let server = "[server]\nsender_rate = '1/h'\ntrusted_proxies = ['127.0.0.1']";
    let relay = Relay::start(&(app(&receiver, &[]) + server));
    let from = |hops| relay.inbound("x").header("x-forwarded-for", hops).send().status;
    assert_eq!(from("192.0.2.7, 192.0.2.1"), 200);
    assert_eq!(receiver.wait(1)[0].header("x-forwarded-for"), Some("192.0.2.1"));
    let hops = ["192.0.2.8, 192.0.2.1", "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"];
    assert_eq!(hops.map(from), [429, 200, 429, 200]);
}
