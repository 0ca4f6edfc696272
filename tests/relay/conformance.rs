//! What holds wherever the log lives. Each test runs on files, and on PostgreSQL.

use std::collections::HashMap;
use std::fs;

use crate::support::*;

enum Log {
    Files,
    Postgres(Database),
}

impl Log {
    fn start(&self, config: &str) -> Relay {
        match self {
            Self::Files => Relay::start(config),
            Self::Postgres(database) => Relay::start(&on_postgres(config, &database.url())),
        }
    }

    /// The names of the segments or checkpoints, oldest first.
    fn names(&self, relay: &Relay, suffix: &str) -> Vec<String> {
        let mut names: Vec<String> = match self {
            Self::Files => {
                let files = fs::read_dir(relay.launch.path("data")).unwrap();
                files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
            }
            Self::Postgres(database) => {
                database.sql("SELECT name FROM hookwal_files").lines().map(Into::into).collect()
            }
        };
        names.retain(|name| name.ends_with(suffix));
        names.sort();
        names
    }

    fn holds(&self, relay: &Relay, text: &str) -> bool {
        let query = format!(
            "SELECT count(*) FROM hookwal_extents e JOIN hookwal_files f ON f.id = e.file \
             WHERE f.name IS NOT NULL AND position('{text}'::bytea IN e.bytes) > 0"
        );
        relay.launch.is_on_disk(text)
            || matches!(self, Self::Postgres(database) if database.sql(&query) != "0")
    }

    /// With `NO_HISTORY`, sends filler until every segment that exists now is gone.
    fn turn_over(&self, relay: &Relay) {
        let newest = self.names(relay, ".wal").pop().unwrap();
        wait_until("the segments are released", || {
            relay.accept(json!({"type": "nobody.subscribes", "body": "x".repeat(5000)}));
            !self.names(relay, ".wal").contains(&newest)
        });
    }
}

macro_rules! on_both_logs {
    ($($test:ident,)*) => {
        mod files {
            $(#[test] fn $test() { super::$test(super::Log::Files) })*
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(super::Log::Postgres(super::Database::create())) })*
        }
    };
}

on_both_logs! {
    stored_bodies_of_any_size_arrive_intact,
    attempts_pauses_keys_and_dead_letters_outlast_a_crash,
    clean_up_drops_history_and_carries_forward_what_is_unfinished,
    a_start_joins_a_checkpoint_to_the_tail_after_it,
    erasure_leaves_no_trace_and_spares_the_neighbours,
    definitions_secrets_and_tokens_outlast_a_restart,
}

fn stored_bodies_of_any_size_arrive_intact(log: Log) {
    let receiver = Receiver::always(Status(200));
    let mut relay = log.start(&app(&receiver, &[]));
    relay.operate("app", "pause");
    let (mut random, mut sent) = (fastrand::Rng::with_seed(1), HashMap::new());
    for size in [0, 1, 255, 8191, 8192, 65_537, 3 << 20, 7] {
        let mut body = vec![0; size];
        random.fill(&mut body);
        sent.insert(relay.inbound(body.clone()).send().message_id(), body);
    }
    relay.restart();
    relay.operate("app", "resume");
    for seen in receiver.wait(sent.len()) {
        let stored = relay.admin("GET", &format!("/messages/{}/body", seen.id())).send();
        let body = sent.remove(seen.id()).expect("each message once");
        assert!(seen.body == body && stored.expect(200).body == body, "{} bytes", body.len());
    }
}

fn attempts_pauses_keys_and_dead_letters_outlast_a_crash(log: Log) {
    let (receiver, failing) = (Receiver::in_turn([Status(400)]), Receiver::always(Status(500)));
    let flaky = destination("flaky", &failing.url(), &[RETRY_IN_AN_HOUR]);
    let mut relay = log.start(&(app(&receiver, &[]) + &flaky));
    relay.send("app", "refused");
    let letters = relay.wait_dead_letters(1);
    let retried = delivery_path(&relay.send("flaky", 1));
    let waiting = relay.wait_at(&retried, json!({"status": "pending", "attempts": 1}));
    relay.operate("app", "pause");
    let keyed = |body| json!({"destination": "app", "idempotency_key": "k", "body": body});
    let mut first = relay.accept(keyed("held"));
    first["duplicate"] = true.into();
    assert_eq!(relay.accept(keyed("held")), first);
    relay.sync_outcomes("flaky");
    let stats = relay.totals();

    relay.crash_and_restart();
    assert_eq!(relay.totals(), stats);
    assert_eq!(relay.wait_dead_letters(1), letters);
    assert_eq!(relay.get(&retried)["next_attempt"], waiting["next_attempt"]);
    assert_eq!(relay.accept(keyed("held")), first);
    relay.envelope(keyed("another body")).send().expect_error(422);
    relay.post(&format!("{retried}/retry"), 202);
    assert_eq!(failing.wait(2)[1].attempt(), 2);
    assert_eq!((receiver.count(), &relay.destination("app")["paused"]), (1, &json!(true)));

    relay.operate("app", "resume");
    assert_eq!(receiver.wait(2)[1].text(), r#""held""#);
    relay.redrive(&letters[0]);
    let seen = receiver.wait(3);
    assert_eq!((seen[2].id(), seen[2].text()), (seen[0].id(), r#""refused""#));
    relay.wait_stats(json!({"completed": 2, "dead_letters": 0}));
}

fn clean_up_drops_history_and_carries_forward_what_is_unfinished(log: Log) {
    let receiver = Receiver::in_turn([Status(400)]);
    let mut relay = log.start(&(app(&receiver, &[]) + NO_HISTORY));
    relay.inbound("a dead letter").send().expect(200);
    let letters = relay.wait_dead_letters(1);
    relay.inbound("finished history").send().expect(200);
    relay.wait_stats(json!({"completed": 1}));
    relay.operate("app", "pause");
    relay.inbound("a backlog").send().expect(200);
    log.turn_over(&relay);
    log.turn_over(&relay);
    assert!(log.holds(&relay, "a backlog") && !log.holds(&relay, "finished history"));

    relay.crash_and_restart();
    relay.operate("app", "resume");
    assert_eq!(receiver.wait(3)[2].text(), "a backlog");
    relay.redrive(&letters[0]);
    assert_eq!(receiver.wait(4)[3].text(), "a dead letter");
}

fn a_start_joins_a_checkpoint_to_the_tail_after_it(log: Log) {
    let receiver = Receiver::always(Status(200));
    let mut relay = log.start(&(app(&receiver, &[]) + NO_HISTORY));
    relay.operate("app", "pause");
    relay.send_many("app", 50);
    // With the log's beginning gone, only a checkpoint knows of these.
    log.turn_over(&relay);
    assert!(!log.names(&relay, ".checkpoint").is_empty());
    relay.send_many("app", 5);
    let stats = relay.totals();

    relay.kill();
    relay.launch.delete_index();
    relay.start_again();
    assert_eq!(relay.totals(), stats);
    relay.operate("app", "resume");
    relay.wait_stats(json!({"completed": 55, "pending": 0}));
    assert_eq!(receiver.count(), 55);
}

fn erasure_leaves_no_trace_and_spares_the_neighbours(log: Log) {
    const TRACES: [&str; 3] = ["private-body", "private-header", "private-answer"];
    let refusal = Reply::Raw(b"HTTP/1.1 400 No\r\ncontent-length: 14\r\n\r\nprivate-answer");
    let receiver = Receiver::always(refusal);
    let mut relay = log.start(&app(&receiver, &[]));
    let sent = relay.accept(json!([
        {"type": "other", "body": "before"},
        {"destination": "app", "body": TRACES[0], "headers": {"x-a": TRACES[1]}},
        {"type": "other", "body": "after"},
    ]));
    relay.wait_dead_letters(1);
    assert_eq!(TRACES.map(|trace| log.holds(&relay, trace)), [true; 3]);
    relay.admin("DELETE", &message_path(&sent[1])).send().expect(204);
    assert_eq!(TRACES.map(|trace| log.holds(&relay, trace)), [false; 3]);

    relay.restart();
    let body = |n: usize| relay.admin("GET", &(message_path(&sent[n]) + "/body")).send();
    body(1).expect_error(404);
    assert_eq!([0, 2].map(|n| body(n).expect(200).json()), ["before", "after"]);
}

fn definitions_secrets_and_tokens_outlast_a_restart(log: Log) {
    let receiver = Receiver::always(Status(200));
    let mut relay = log.start(ALLOW_LOOPBACK);
    let create = |method, path, json| relay.admin(method, path).json(json).send().expect(201);
    create("PUT", "/sources/shop", json!({"verify": "token", "secrets": ["hush"]}));
    create("PUT", "/destinations/app", json!({"url": receiver.url(), "sources": ["shop"]}));
    let tokens = ["kept", "revoked"]
        .map(|name| create("POST", "/tokens", json!({"name": name, "scopes": ["read"]})).json());
    relay.admin("DELETE", "/tokens/revoked").send().expect(204);
    let secret = relay.get("/destinations/app/secret");

    relay.restart();
    let read = |made: Value| relay.anonymous("GET", "/stats").bearer(text(&made["token"])).send();
    assert_eq!(tokens.map(|made| read(made).status), [200, 401]);
    assert_eq!(relay.get("/destinations/app/secret"), secret);
    relay.anonymous("POST", "/in/shop").body("no token").send().expect(401);
    relay.anonymous("POST", "/in/shop").bearer("hush").body("kept").send().expect(200);
    assert_eq!(receiver.wait(1)[0].text(), "kept");
}
