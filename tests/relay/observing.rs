//! The attempt log, events and metrics, and the secrets that none of them may show.

use crate::support::*;

#[test]
fn each_attempt_writes_one_json_line() {
    let receiver = Receiver::in_turn([Status(503)]);
    let mut relay = Relay::start(&app(&receiver, &[RETRY_SOON]));
    let sent = relay.send("app", 1);
    relay.wait_stats(json!({"completed": 1}));
    relay.stop();

    let lines = relay.wait_attempts(2);
    assert_eq!(lines.len(), 2);
    assert_fields(&lines[0], json!({"attempt": 1, "outcome": "retryable", "status": 503}));
    assert_fields(&lines[1], json!({"attempt": 2, "outcome": "delivered", "status": 200}));
    assert!(lines[0]["reason"].is_string());
    assert!(time(&lines[0]["scheduled_at"]) < time(&lines[1]["scheduled_at"]));
    for line in lines {
        let expected = json!({
            "delivery_id": sent["deliveries"][0]["id"],
            "message_id": sent["id"],
            "correlation_id": sent["id"],
            "destination": "app",
            "circuit": "closed",
        });
        assert_fields(&line, expected);
        assert!(line["duration_ms"].is_number());
    }
}

#[test]
fn the_senders_trace_or_request_id_follows_the_message() {
    let trace_id = "0af7651916cd43dd8448eb211c80319c";
    let traceparent = format!("00-{trace_id}-b7ad6b7169203331-01");
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    let entrances = [relay.inbound("x"), relay.envelope(json!({"destination": "app", "body": 1}))];
    for (n, request) in entrances.into_iter().enumerate() {
        let request = request.header("x-request-id", "request \"7\"");
        request.send();
        assert_eq!(relay.wait_attempts(2 * n + 1)[2 * n]["correlation_id"], "request \"7\"");
        request.header("traceparent", &traceparent).send();
        assert_eq!(relay.wait_attempts(2 * n + 2)[2 * n + 1]["correlation_id"], trace_id);
        assert_eq!(receiver.seen()[2 * n + 1].header("traceparent").unwrap(), traceparent);
    }
}

#[test]
fn the_attempt_log_can_be_cut_down_to_failures_or_nothing() {
    for (setting, statuses) in [("failures", &[500][..]), ("none", &[])] {
        let receiver = Receiver::in_turn([Status(500)]);
        let log = format!("[log]\nattempts = '{setting}'");
        let mut relay = Relay::start(&(app(&receiver, &[RETRY_SOON]) + &log));
        relay.send("app", 1);
        relay.wait_stats(json!({"completed": 1}));
        relay.stop();
        let logged: Vec<_> = relay.wait_attempts(0).iter().map(|a| a["status"].clone()).collect();
        assert_eq!(logged, statuses);
    }
}

#[test]
fn events_follow_a_delivery_to_its_end() {
    let receiver = Receiver::in_turn([Status(500)]);
    let relay = Relay::start(&app(&receiver, &[RETRY_SOON]));
    let events = relay.events();
    let id = relay.send("app", 1)["deliveries"][0]["id"].take();
    wait_until("the end is announced", || events.text().contains("\"completed\""));

    let updates = updates(&events);
    let retry = updates.iter().find(|u| u["status"] == "pending" && u["attempts"] == 1).unwrap();
    assert!(text(&retry["error"]).contains("500"));
    assert!(time(&retry["next_attempt"]) < jiff::Timestamp::now());
    assert_fields(updates.last().unwrap(), json!({"id": id, "status": "completed", "attempts": 2}));
}

#[test]
fn metrics_are_prometheus_text_that_counts_what_happened() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    relay.send_many("app", 7);
    let counts_them = |line: &str| line.contains("destination=\"app\"") && line.ends_with(" 7");
    wait_until("they are counted", || relay.metrics().lines().any(counts_them));
    for line in relay.metrics().lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert!(series.starts_with("hookwal_") && value.parse::<f64>().is_ok(), "{line}");
    }
}

#[test]
fn secrets_show_in_no_log_metric_event_or_error() {
    const KEY: &str = "c2lnbmluZy1rZXktb2YtdGhlLXRlc3Rz";
    let (receiver, closed) = (Receiver::always(Status(500)), ClosedPort::reserve());
    let private = |url: String| {
        url.replace("://", "://hush-user:hush-password@") + "/hush-path?key=hush-query"
    };
    let secrets = format!("secrets = ['whsec_{KEY}']");
    let settings = [&secrets, "headers = { x-key = 'hush-header' }", "sources = ['shop']"];
    let config = [
        format!("{ALLOW_LOOPBACK}[defaults]\n{RETRY_SOON}\n{NO_CIRCUIT}\n"),
        "[sources.shop]\nverify = 'token'\nsecrets = ['hush-source-0123456789']\n".to_owned(),
        destination("failing", &private(receiver.url()), &settings),
        destination("down", &private(closed.url()), &settings),
    ];
    let mut relay = Relay::start(&config.concat());
    let events = relay.events();
    relay.anonymous("POST", "/in/shop?token=hush-source-0123456789").body("x").send().expect(200);
    relay.accept(json!({"url": private(receiver.url()), "body": 1}));
    let letters = relay.wait_dead_letters(3);
    wait_until("the failures are announced", || events.text().matches("\"failed\"").count() >= 3);

    let blocked = Receiver::listen("127.0.0.2", None);
    let refused_url = |url: String| relay.envelope(json!({"url": url, "body": 1})).send().text();
    let mut outputs = vec![
        relay.metrics(),
        relay.get("/stats").to_string(),
        relay.anonymous("POST", "/in/shop?token=hush-wrong").body("x").send().expect_error(401),
        relay.anonymous("GET", "/stats").bearer("hush-wrong").send().expect_error(401),
        refused_url(private(blocked.url())),
        refused_url(private(receiver.url()).replace("http", "ftp")),
    ];
    // These two may show a URL's path and query, and nothing else that is secret.
    for privileged in [json!(letters).to_string(), relay.destination("failing").to_string()] {
        assert!(privileged.contains("/hush-path?key=hush-query"), "{privileged}");
        outputs.push(privileged.replace("/hush-path?key=hush-query", ""));
    }
    relay.stop();
    outputs.extend([&events, &relay.process.stdout, &relay.process.stderr].map(Transcript::text));
    for broken in [
        destination("app", &private(receiver.url()).replace("http", "ftp"), &[]),
        destination("app", &receiver.url(), &["secrets = ['whsec_hush!']"]),
        destination("app", &receiver.url(), &["secrets = 'hush-not-a-list'"]),
        destination("app", &receiver.url(), &["headers = { x-key = 'hush-unclosed }"]),
    ] {
        outputs.push(Launch::new(&broken).refusal());
    }
    for output in outputs {
        assert!(!["hush", KEY, TOKEN].iter().any(|secret| output.contains(secret)), "{output}");
    }
}
