//! Who may call what: the admin token, source tokens and the demo's guards.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn every_api_route_needs_the_whole_token() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    for (method, path) in [
        ("POST", "/relay"),
        ("GET", "/stats"),
        ("GET", "/metrics"),
        ("GET", "/events"),
        ("GET", "/dead-letters"),
        ("POST", "/dead-letters/dlv_x/retry"),
        ("DELETE", "/dead-letters/dlv_x"),
        ("GET", "/destinations/app"),
        ("GET", "/destinations/app/secret"),
        ("POST", "/destinations/app/pause"),
        ("POST", "/destinations/app/resume"),
        ("POST", "/destinations/app/reset-circuit"),
    ] {
        let request = relay.anonymous(method, path).json(json!({"destination": "app", "body": 1}));
        request.send().expect_error(401);
        for wrong in ["", "wrong", &TOKEN[..TOKEN.len() - 1], &format!("{TOKEN}0")] {
            request.clone().bearer(wrong).send().expect_error(401);
        }
    }
    assert_eq!(relay.get("/stats")["accepted"], 0);
    assert_eq!(relay.destination("app")["paused"], false);
}

#[test]
fn the_first_start_makes_a_private_token_that_lasts_and_is_not_printed() {
    let mut relay = Launch::bare().start();
    let file = relay.launch.path("hookwal-data/admin-token");
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(file.parent().unwrap()), mode(&file)), (0o700, 0o600));

    let token = fs::read_to_string(&file).unwrap().trim().to_owned();
    assert!(token.len() >= 22, "too short for 128 bits");
    relay.anonymous("GET", "/stats").send().expect_error(401);
    relay.stop();
    let said = relay.process.stderr.text();
    assert!(said.contains("hookwal-data/admin-token") && !said.contains(&token), "{said}");

    relay.start_again();
    relay.anonymous("GET", "/stats").bearer(&token).send().expect(200);
}

#[test]
fn a_source_token_is_checked_and_not_passed_on() {
    const SECRET: &str = "token-of-the-source-0123456789";
    let receiver = Receiver::always(Status(200));
    let source =
        "[sources.shop]\nverify = 'token'\nsecrets = ['older-token-0123456789', '${SHOP}']\n";
    let config = destination("app", &receiver.url(), &["sources = ['shop']"]) + source;
    let relay = Launch::new(&config).env("SHOP", SECRET).start();
    let post = |query: &str| relay.anonymous("POST", &format!("/in/shop{query}")).body("x");
    let each_way = |token: &str| {
        let in_header = post("").header("x-hookwal-token", token);
        [post("").bearer(token), in_header, post(&format!("?token={token}"))]
    };

    post("").send().expect_error(401);
    for request in ["", "wrong", TOKEN].into_iter().flat_map(each_way) {
        request.send().expect_error(401);
    }
    for request in each_way(SECRET) {
        request.send().expect(200);
    }
    for seen in receiver.wait(3) {
        assert!(!format!("{seen:?}").contains(SECRET), "{seen:?}");
    }
    relay.wait_stats(json!({"accepted": 3, "completed": 3}));
    relay.anonymous("GET", "/stats").bearer(SECRET).send().expect_error(401);
}

#[test]
fn the_demo_delivers_to_its_own_receivers_without_a_token() {
    let relay = Launch::bare().args(&["--demo"]).start();
    for (path, status) in [("test-destination", 200), ("test-destination-broken", 500)] {
        let envelope = json!({"url": format!("http://{}/{path}", relay.address), "body": {}});
        relay.anonymous("POST", "/relay").json(envelope).send().expect(202);
        wait_until("it is tried", || relay.wait_attempts(1).iter().any(|a| a["status"] == status));
    }
    assert!(relay.launch.path("hookwal-demo").is_dir());
    wait_until("it prints a line to try", || relay.process.stderr.text().contains("curl "));
}

#[test]
fn the_demo_refuses_what_a_foreign_page_or_a_proxy_sends() {
    let relay = Launch::bare().args(&["--demo"]).start();
    let request = relay.anonymous("POST", "/relay").json(json!({"type": "t", "body": 1}));
    for (name, value) in [
        ("host", "foreign.example"),
        ("host", "127.0.0.1.foreign.example"),
        ("origin", "https://foreign.example"),
        ("origin", "http://localhost.foreign.example"),
        ("origin", "null"),
        ("forwarded", "for=192.0.2.1"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-host", "foreign.example"),
        ("true-client-ip", "192.0.2.1"),
    ] {
        println!("{name}: {value}");
        request.clone().header(name, value).send().expect_error(403);
    }
    request.clone().header("origin", &format!("http://{}", relay.address)).send().expect(202);
    request.header("host", &format!("localhost:{}", relay.address.port())).send().expect(202);
    relay.wait_stats(json!({"accepted": 2}));
}

#[test]
fn the_demo_listens_on_loopback_only() {
    let mut launch = Launch::bare();
    launch.args = vec!["serve", "--demo", "--listen", "0.0.0.0:0"];
    assert!(launch.refusal().contains("loopback"));
}

#[test]
fn the_test_receivers_exist_only_in_the_demo() {
    Relay::start("").admin("POST", "/test-destination").send().expect_error(404);
}
