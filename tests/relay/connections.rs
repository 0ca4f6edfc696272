//! Connections to receivers: TLS, reuse, and pooled connections that went bad.

use std::fs;

use crate::support::*;

#[test]
fn https_is_delivered_only_under_a_trusted_certificate_for_that_host() {
    let (trusted, unknown) = (Authority::generate(), Authority::generate());
    let serve = |by: &Authority, name| Receiver::listen("127.0.0.1", Some(by.certify(name)));
    let good = serve(&trusted, "127.0.0.1");
    let bad = [serve(&trusted, "other.example"), serve(&unknown, "127.0.0.1")];
    let launch = Launch::new(&format!("{ALLOW_LOOPBACK}[defaults]\n{RETRY_SOON}"));
    let roots = launch.path("roots.pem");
    fs::write(&roots, &trusted.pem).unwrap();
    let relay = launch.env("SSL_CERT_FILE", roots).start();

    for receiver in bad.iter().chain([&good]) {
        relay.accept(json!({"url": receiver.url(), "body": "private"}));
    }
    assert_eq!(good.wait(1)[0].text(), "\"private\"");
    for letter in relay.wait_dead_letters(2) {
        assert_eq!(letter["cause"], "tls");
    }
    assert_eq!(bad.each_ref().map(Receiver::count), [0, 0]);
}

/// Leaves `count` idle connections in the relay's pool.
fn fill_pool(relay: &Relay, receiver: &Receiver, count: usize) {
    receiver.answer(Hold);
    relay.send_many("app", count);
    receiver.wait(count);
    receiver.answer(Status(200));
    relay.wait_stats(json!({"completed": count}));
}

#[test]
fn a_reused_connection_that_closes_is_retried_at_once_and_for_free() {
    let receiver = Receiver::always(Hold);
    let relay = Relay::start(&app(&receiver, &["retry = { attempts = 1 }"]));
    fill_pool(&relay, &receiver, 2);
    receiver.rescript(|seen| if seen.connection < 2 { Reply::HangUp } else { Status(200) });
    relay.send("app", 1);
    relay.wait_stats(json!({"completed": 3, "failed": 0}));
    let tries: Vec<_> =
        receiver.seen()[2..].iter().map(|s| (s.connection < 2, s.attempt())).collect();
    assert_eq!(tries, [(true, 1), (false, 1)]);
    assert_eq!(relay.wait_attempts(3).len(), 3);
}

#[test]
fn a_fresh_connection_that_closes_costs_an_attempt() {
    let receiver = Receiver::always(Reply::HangUp);
    let relay = Relay::start(&app(&receiver, &[RETRY_SOON]));
    relay.send("app", 1);
    assert_fields(&relay.wait_dead_letters(1)[0], json!({"cause": "connection", "attempts": 3}));
    assert_eq!(receiver.count(), 3);
}

#[test]
fn after_a_frozen_pooled_connection_times_out_a_fresh_one_succeeds() {
    let receiver = Receiver::always(Hold);
    let relay = Relay::start(&app(&receiver, &["timeout = '2s'", RETRY_SOON]));
    fill_pool(&relay, &receiver, 2);
    let frozen = receiver.connections();
    receiver.rescript(move |seen| if seen.connection < frozen { Hold } else { Status(200) });
    let id = relay.send("app", 1)["id"].take();
    relay.wait_stats(json!({"completed": 3}));
    let tries = receiver.seen().into_iter().filter(|seen| seen.id() == id);
    let tries: Vec<_> = tries.map(|seen| (seen.connection < frozen, seen.attempt())).collect();
    assert_eq!(tries, [(true, 1), (false, 2)]);
}
