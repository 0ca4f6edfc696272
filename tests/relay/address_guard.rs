//! Where URLs given through the API may lead. Each of them names a receiver of the test's own.

use crate::support::*;

#[test]
fn no_spelling_of_a_forbidden_address_is_reached() {
    let allowed = Receiver::listen("127.0.0.2", None);
    let forbidden = Receiver::listen("127.0.0.1", None);
    let relay = Relay::start("[egress]\nallow = ['127.0.0.2/32']");
    let hosts =
        ["127.0.0.1", "[::ffff:7f00:1]", "2130706433", "0x7f.1", "0177.0.0.1", "127.0.0.2@127.1"];
    for host in hosts {
        let url = format!("http://{host}:{}/", forbidden.address.port());
        relay.envelope(json!({"url": url, "body": 1})).send().expect_error(422);
    }
    relay.accept(json!({"url": allowed.url(), "body": 1}));
    allowed.wait(1);
    assert_eq!(forbidden.connections(), 0);
}

#[test]
fn a_url_in_the_file_is_trusted_and_the_same_url_through_the_api_is_not() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    relay.send("app", 1);
    receiver.wait(1);
    let refusal = relay.envelope(json!({"url": receiver.url(), "body": 1})).send();
    assert!(refusal.expect_error(422).contains("egress.allow"));
}

#[test]
fn an_address_is_judged_again_when_it_is_connected_to() {
    let receiver = Receiver::always(Hold);
    let mut relay = Relay::start(ALLOW_LOOPBACK);
    relay.accept(json!({"url": receiver.url(), "body": 1}));
    receiver.wait(1);
    relay.launch.configure(&format!("[defaults]\n{RETRY_SOON}"));
    relay.crash_and_restart();
    assert_eq!(relay.wait_dead_letters(1)[0]["cause"], "blocked_address");
    assert_eq!(receiver.connections(), 1);
}
