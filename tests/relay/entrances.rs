//! `POST /relay` and `/in/SOURCE`: answers, errors and duplicates.

use std::thread;

use crate::support::*;

#[test]
fn an_array_of_envelopes_gets_an_array_of_answers_with_ids_in_order() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    let answers = relay.accept((0..3).map(|n| json!({"destination": "app", "body": n})).collect());
    let answers = answers.as_array().unwrap();
    let seen = receiver.wait(3);
    for (n, answer) in answers.iter().enumerate() {
        let delivery = text(&answer["deliveries"][0]["id"]);
        assert!(text(&answer["id"]).starts_with("msg_") && delivery.starts_with("dlv_"));
        let deliveries = json!([{"id": delivery, "destination": "app"}]);
        assert_fields(answer, json!({"duplicate": false, "deliveries": deliveries}));
        assert_eq!(seen.iter().find(|s| s.id() == answer["id"]).unwrap().text(), n.to_string());
    }
    assert!(answers.len() == 3 && answers.is_sorted_by_key(|answer| text(&answer["id"])));
}

#[test]
fn a_malformed_envelope_gets_400_and_is_told_why() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&(app(&receiver, &[]) + ALLOW_LOOPBACK));
    let both = json!({"destination": "app", "url": receiver.url(), "body": 1}).to_string();
    for (envelope, hint) in [
        ("", ""),
        ("{\"destination\": \"app\", \"body\": ", ""),
        ("7", ""),
        (r#"[[1, null, "app", null, null, null, null, null, null, null]]"#, "object"),
        (r#"{"destination": "app"}"#, "body"),
        (r#"{"body": 1}"#, "destination"),
        (&both, "url"),
        (r#"{"destination": "app", "body": 1, "dealy": "1s"}"#, "dealy"),
        (r#"{"destination": "app", "body": 1, "delay": "soon"}"#, "delay"),
        (r#"{"destination": "app", "body": 1, "at": "noon"}"#, "at"),
        (r#"{"destination": "app", "body": 1, "headers": {"x-a": "b\r\nx-c: d"}}"#, "header"),
        (r#"{"url": "not a url", "body": 1}"#, "url"),
    ] {
        println!("{envelope}");
        let error = relay.envelope(envelope).send().expect_error(400);
        assert!(error.to_lowercase().contains(hint), "{error}");
    }
    assert_eq!(relay.get("/stats")["accepted"], 0);
}

#[test]
fn what_does_not_exist_gets_a_json_error() {
    let relay = Relay::start("");
    for (method, path) in [
        ("GET", "/nothing"),
        ("POST", "/in/nobody"),
        ("POST", "/in/api"),
        ("GET", "/destinations/nobody"),
        ("POST", "/destinations/nobody/pause"),
        ("POST", "/dead-letters/nonsense/retry"),
    ] {
        println!("{method} {path}");
        relay.admin(method, path).send().expect_error(404);
    }
    relay.admin("GET", "/relay").send().expect_error(405);
    relay.admin("GET", "/dead-letters?limit=many").send().expect_error(400);
}

#[test]
fn an_array_is_stored_all_or_none() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    let good = json!({"destination": "app", "idempotency_key": "k", "body": 1});
    let unknown = json!({"destination": "nobody", "body": 1});
    assert!(relay.envelope(json!([good, unknown])).send().expect_error(404).contains("nobody"));
    relay.envelope(json!([good, {"destination": "app"}])).send().expect_error(400);
    relay.envelope(json!(vec![&good; 1001])).send().expect_error(413);

    assert_eq!(relay.accept(good)["duplicate"], false);
    relay.wait_stats(json!({"accepted": 1, "completed": 1}));
}

#[test]
fn a_repeated_key_gets_the_first_answer_unless_the_body_differs() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    let keyed = |body| json!({"destination": "app", "idempotency_key": "order-7", "body": body});
    let mut first = relay.accept(keyed(1));
    first["duplicate"] = true.into();

    assert_eq!(relay.accept(keyed(1)), first);
    let by_header = relay.envelope(json!({"destination": "app", "body": 1}));
    assert_eq!(by_header.header("idempotency-key", "order-7").send().expect(202).json(), first);
    relay.envelope(keyed(2)).send().expect_error(422);
    relay.wait_stats(json!({"accepted": 1, "duplicates": 2, "completed": 1}));
    assert_eq!(receiver.seen()[0].header("idempotency-key"), Some("order-7"));
}

#[test]
fn a_key_is_scoped_to_its_tenant_and_target_and_window() {
    let relay = Relay::start("");
    for (kind, tenant) in [("a", "x"), ("b", "x"), ("a", "y")] {
        let envelope = json!({"type": kind, "tenant": tenant, "idempotency_key": "k", "body": 1});
        assert_eq!(relay.accept(envelope)["duplicate"], false);
    }

    let relay = Relay::start("[storage]\nidempotency_window = '1s'");
    let envelope = json!({"type": "a", "idempotency_key": "k", "body": 1});
    let first = relay.accept(envelope.clone());
    wait_until("the key is forgotten", || relay.accept(envelope.clone())["id"] != first["id"]);
}

#[test]
fn copies_that_race_or_share_an_array_make_one_message() {
    let relay = Relay::start("");
    let keyed = |key| json!({"type": "t", "idempotency_key": key, "body": 1});
    let raced = thread::scope(|scope| {
        let senders = [(); 8].map(|()| scope.spawn(|| relay.accept(keyed("raced"))));
        senders.map(|sender| sender.join().unwrap())
    });
    let paired = relay.accept(json!([keyed("paired"), keyed("paired")]));
    for answers in [&raced[..], paired.as_array().unwrap()] {
        assert!(answers.iter().all(|answer| answer["id"] == answers[0]["id"]));
        assert_eq!(answers.iter().filter(|answer| answer["duplicate"] == false).count(), 1);
    }
    relay.wait_stats(json!({"accepted": 2, "duplicates": 8}));
}

#[test]
fn a_source_answers_an_empty_200_and_knows_a_repeated_id() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    for name in ["idempotency-key", "webhook-id"] {
        let request = relay.inbound("x").header(name, &format!("by-{name}"));
        let first = request.send();
        assert_eq!(first.text(), "");
        assert_eq!(first.message_id(), request.send().message_id());
    }
    relay.wait_stats(json!({"accepted": 2, "duplicates": 2, "completed": 2}));
}

#[test]
fn a_providers_headers_are_passed_on_less_hop_by_hop_ones_and_credentials() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    let dropped = ["authorization", "proxy-authorization", "cookie", "keep-alive", "te", "x-hop"];
    let request = dropped.iter().fold(relay.inbound("x"), |r, name| r.header(name, "private"));
    let request = request.header("connection", "x-hop").header("x-event", "push");
    request.header("hookwal-attempt", "99").send().expect(200);

    let seen = &receiver.wait(1)[0];
    assert_eq!(seen.header("x-event"), Some("push"));
    assert_eq!(seen.header("host").unwrap(), receiver.address.to_string());
    assert_eq!(seen.headers.get_all("hookwal-attempt").iter().collect::<Vec<_>>(), ["1"]);
    assert_eq!(dropped.map(|name| seen.header(name)), [None; 6]);
}

#[test]
fn delay_and_at_hold_a_message_until_its_time() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    let sent = Instant::now();
    let at = jiff::Timestamp::now() + ms(700);
    relay.accept(json!([
        {"destination": "app", "delay": "700ms", "body": 1},
        {"destination": "app", "at": at, "body": 2},
    ]));
    for seen in receiver.wait(2) {
        assert!(seen.at - sent >= ms(690), "message {} came early", seen.text());
    }
}
