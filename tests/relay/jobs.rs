//! Bulk work.

use std::collections::HashSet;

use crate::support::*;

/// A relay with `count` dead letters at `app`, whose receiver has recovered.
fn after_a_bad_day(count: usize) -> (Relay, Receiver) {
    let receiver = Receiver::always(Status(400));
    let other = destination("other", &receiver.url(), &[]);
    let relay = Relay::start(&(app(&receiver, &[RETRY_IN_AN_HOUR]) + &other));
    relay.send_many("app", count);
    relay.wait_stats(json!({"dead_letters": count}));
    receiver.answer(Status(200));
    (relay, receiver)
}

fn assert_reconciles(relay: &Relay, made: usize) {
    let (stats, mut total) = (relay.get("/stats"), 0);
    for status in ["pending", "delivering", "completed", "failed", "cancelled"] {
        let listed = relay.list(&format!("/deliveries?status={status}")).len();
        assert_eq!(stats[status.replace("failed", "dead_letters")], listed, "{status}");
        total += listed;
    }
    assert_eq!(total, made);
}

#[test]
fn every_action_survives_kills_and_does_each_item_once() {
    const COUNT: usize = 120;
    for (action, stats, made) in [
        ("redrive", json!({"completed": COUNT, "dead_letters": 0}), COUNT),
        ("replay", json!({"completed": COUNT, "dead_letters": COUNT}), 2 * COUNT),
        ("discard", json!({"cancelled": COUNT, "dead_letters": 0}), COUNT),
        ("erase", json!({"cancelled": COUNT, "dead_letters": 0}), COUNT),
        ("cancel", json!({"cancelled": COUNT, "dead_letters": COUNT}), 2 * COUNT),
    ] {
        let (mut relay, _receiver) = after_a_bad_day(COUNT);
        if action == "cancel" {
            relay.operate("app", "pause");
            relay.send_many("app", COUNT);
        }
        relay.operate("other", "pause");
        relay.send("other", "a bystander");
        let job = relay.job(json!({"action": action, "destination": "app", "rate": "200/s"}));
        for done in [10, 40, 70] {
            wait_until("it gets on", || relay.get(&job)["done"].as_u64().unwrap() >= done);
            relay.crash_and_restart();
        }
        relay.wait_at(&job, json!({"state": "done", "matched": COUNT, "done": COUNT}));
        relay.wait_stats(stats);
        relay.wait_stats(json!({"pending": 1, "delivering": 0}));
        assert_reconciles(&relay, made + 1);
    }
}

#[test]
fn a_rate_paces_a_job_and_a_cancelled_job_stays_stopped() {
    let (mut relay, _receiver) = after_a_bad_day(12);
    let slow = relay.job(json!({"action": "redrive", "rate": "1/h"}));
    relay.wait_stats(json!({"completed": 1}));
    relay.admin("DELETE", &slow).send().expect(200);
    relay.crash_and_restart();
    relay.post(&format!("{slow}/start"), 409);
    assert_fields(&relay.get(&slow), json!({"state": "cancelled", "matched": 12, "done": 1}));

    let began = Instant::now();
    let job = relay.job(json!({"action": "redrive", "rate": "20/s"}));
    relay.wait_at(&job, json!({"state": "done", "done": 11}));
    assert!(began.elapsed() >= ms(495), "it took {:?}", began.elapsed());
    assert_eq!(relay.list("/jobs?limit=1").len(), 2);
}

#[test]
fn a_failed_canary_halts_a_job_and_a_delivered_one_lets_it_run() {
    for action in ["redrive", "replay"] {
        let (relay, receiver) = after_a_bad_day(20);
        receiver.answer(Status(400));
        let request = json!({"action": action, "canary": 3});
        let job = relay.job(request.clone());
        let halted = relay.wait_at(&job, json!({"state": "halted", "done": 3}));
        assert!(text(&halted["reason"]).contains("HTTP 400"));
        relay.wait_stats(json!({"failed": 23}));
        assert_eq!(receiver.count(), 23);

        receiver.answer(Status(200));
        relay.post(&format!("{job}/start"), 200);
        relay.wait_at(&job, json!({"state": "done", "done": 20}));
        relay.wait_stats(json!({"completed": 17}));
        let second = relay.wait_at(&relay.job(request), json!({"state": "done"}));
        relay.wait_stats(json!({"completed": 17 + second["matched"].as_u64().unwrap()}));
    }
}

#[test]
fn review_fixes_the_matches_across_a_restart_and_a_rebuild() {
    let (mut relay, receiver) = after_a_bad_day(5);
    let early = relay.accept(json!({"destination": "app", "delay": "1h", "body": "fails later"}));
    let job = relay.job(json!({"action": "redrive", "review": true}));
    receiver.answer(Status(400));
    relay.post(&(delivery_path(&early) + "/retry"), 202);
    relay.send("app", "comes later");
    relay.wait_dead_letters(7);
    relay.kill();
    relay.launch.delete_index();
    relay.start_again();
    assert_fields(&relay.get(&job), json!({"state": "review", "matched": 5, "done": 0}));

    receiver.answer(Status(200));
    relay.post(&format!("{job}/start"), 200);
    relay.wait_at(&job, json!({"state": "done", "done": 5}));
    relay.wait_stats(json!({"completed": 5, "dead_letters": 2}));
    let sent: HashSet<u8> =
        receiver.seen()[7..].iter().map(|s| s.text().parse().unwrap()).collect();
    assert_eq!(sent, (0..5).collect());
}

#[test]
fn a_bad_job_is_refused_with_the_field_at_fault() {
    let relay = Relay::start("");
    for (field, value) in [
        ("action", json!("burn")),
        ("destinaton", json!("app")),
        ("tenant", json!(null)),
        ("tenant", json!("")),
        ("status", json!("completed")),
        ("rate", json!("fast")),
        ("canary", json!(1)),
        ("to", json!("app")),
    ] {
        let mut request = json!({"action": "discard"});
        request[field] = value;
        let said = relay.admin("POST", "/jobs").json(request).send().expect_error(400);
        assert!(said.contains(field), "{field}: {said}");
    }
    assert!(relay.list("/jobs").is_empty());
}
