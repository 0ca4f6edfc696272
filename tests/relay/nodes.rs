//! Nodes on PostgreSQL: what followers do, how they connect, and moving a store there and back.

use std::fs;

use crate::support::*;
use crate::tools::tool;

#[test]
fn a_follower_keeps_the_senders_address_and_nobody_else_can_name_one() {
    let database = Database::create();
    let config = format!("{OPEN_SOURCE}[server]\nsender_rate = '1/h'\n");
    let (leader, follower) = two_nodes(&config, &database.url());
    let post = |node: &Relay, host: u8, claimed: &str| {
        let request = node.inbound("x").header("x-forwarded-for", claimed);
        let request = request.header("hookwal-node", &format!("guessed {claimed}"));
        Connection::open_from([127, 0, 0, host], node.address).send(&request).unwrap().status
    };
    assert_eq!(post(&follower, 2, "127.0.0.3"), 200);
    assert_eq!(post(&follower, 2, "127.0.0.4"), 429);
    assert_eq!(post(&leader, 2, "127.0.0.5"), 429);
    assert_eq!(post(&follower, 3, "127.0.0.2"), 200);
}

#[test]
fn a_token_made_at_one_node_holds_at_the_other_also_when_that_leads() {
    let database = Database::create();
    let (mut leader, follower) = two_nodes("", &database.url());
    let request = leader.admin("POST", "/tokens").json(json!({"name": "a", "scopes": ["read"]}));
    let made = request.send().expect(201).json();
    let stats = follower.anonymous("GET", "/stats");
    stats.send().expect_error(401);
    let stats = stats.bearer(text(&made["token"]));
    stats.send().expect(200);
    leader.stop();
    follower.wait_role("leading");
    wait_until("the token holds", || stats.send().status == 200);
}

#[test]
fn nodes_share_the_admin_token_that_the_first_one_made() {
    let database = Database::create();
    let nodes = [(); 2].map(|()| {
        let mut launch = Launch::new(&on_postgres("", &database.url()));
        launch.env.clear();
        launch.start()
    });
    let token_of = |node: &Relay| fs::read_to_string(node.launch.path("data/admin-token")).unwrap();
    // A follower passes `/ready` on a moment before it has stored the token, and then reconnects.
    let token = token_of(&nodes[0]);
    wait_until("the second has it", || token_of(&nodes[1]) == token);
    for node in &nodes {
        let stats = node.anonymous("GET", "/stats").bearer(token.trim());
        let ask = || Connection::open(node.address).send(&stats);
        wait_until("it holds", || ask().is_ok_and(|answer| answer.status == 200));
    }
}

#[test]
fn a_follower_indexes_history_before_it_leads() {
    let database = Database::create();
    let (mut leader, follower) = two_nodes("", &database.url());
    let sent = leader.accept(json!({"type": "indexed.early", "body": 1}));
    wait_until("its index has the message", || follower.launch.is_on_disk("indexed.early"));
    leader.stop();
    follower.wait_role("leading");
    wait_until("it is ready", || follower.anonymous("GET", "/ready").send().status == 200);
    assert_eq!(ids(&follower.list("/messages?type=indexed.early")), [text(&sent["id"])]);
}

#[test]
fn the_text_that_a_job_erases_by_passes_to_the_next_leader_and_goes_with_the_job() {
    let database = Database::create();
    let (mut leader, follower) = two_nodes("", &database.url());
    leader.accept(json!({"type": "any", "body": "private"}));
    let job = leader.job(json!({"action": "erase", "q": "private", "review": true}));
    leader.stop();
    follower.wait_role("leading");
    wait_until("it is ready", || follower.anonymous("GET", "/ready").send().status == 200);
    follower.post(&format!("{job}/start"), 200);
    follower.wait_at(&job, json!({"state": "done", "done": 1}));
    let holders = "SELECT name FROM hookwal_files JOIN hookwal_extents ON file = id
                   WHERE name IS NOT NULL AND position('private' IN bytes) > 0";
    wait_until("it is in no file", || database.sql(holders).is_empty());
}

#[track_caller]
fn assert_kept_out(launch: &Launch, reason: &str) {
    let process = launch.spawn();
    wait_until(reason, || process.stderr.text().contains(reason));
    let said = process.stderr.text() + &process.stdout.text();
    assert!(!said.contains("leading") && !said.contains(&*PASSWORD), "{said}");
}

#[test]
fn verify_full_takes_only_the_right_authority_and_name() {
    let (mut cluster, authority) = (Cluster::create(), Authority::generate());
    cluster.sql("postgres", "ALTER SYSTEM SET ssl = on");
    cluster.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256");
    let url = cluster.url("postgres") + "?sslmode=verify-full&sslrootcert=ca.pem";
    let node_trusting = |authority: &Authority| {
        let launch = Launch::new(&on_postgres("", &url));
        fs::write(launch.path("ca.pem"), &authority.pem).unwrap();
        launch
    };
    let mut serve_as = |name| {
        let (certificate, key) = authority.issue(name);
        cluster.crash();
        cluster.write("data/server.crt", &certificate);
        cluster.write("data/server.key", &key);
        cluster.start();
    };
    serve_as("another.example");
    assert_kept_out(&node_trusting(&authority), "certificate");
    serve_as("127.0.0.1");
    assert_kept_out(&node_trusting(&Authority::generate()), "certificate");
    node_trusting(&authority).start().accept(json!({"type": "over.tls", "body": 1}));
}

#[test]
fn no_complaint_about_the_url_shows_its_password() {
    let database = Database::create();
    let url = database.url();
    for (url, reason) in [
        (url.replace('@', "-wrong@"), "authentication failed"),
        (format!("{url}_missing"), "does not exist"),
        (format!("{url}?sslmode=sometimes"), "sslmode"),
        (url.replace("127.0.0.1:", "127.0.0.1:x"), "expected a URL"),
    ] {
        let launch = Launch::new(&on_postgres("", &url));
        assert_kept_out(&launch, reason);
    }
}

#[test]
fn a_store_moves_to_postgres_and_back_with_all_that_it_holds() {
    let (database, receiver) = (Database::create(), Receiver::in_turn([Status(400)]));
    let on_files = app(&receiver, &[]) + "[storage]\nsegment_size = '4KiB'\n";
    let in_database = on_postgres(&on_files, &database.url());
    let mut relay = Relay::start(&on_files);
    relay.send("app", "refused");
    let letters = relay.wait_dead_letters(1);
    relay.operate("app", "pause");
    let keyed = |n: usize| {
        let body = n.to_string().repeat(1000);
        json!({"destination": "app", "idempotency_key": n.to_string(), "body": body})
    };
    let mut sent = Vec::new();

    for (target, config) in [("postgres", &in_database), ("files", &on_files)] {
        for _ in 0..10 {
            sent.push(relay.accept(keyed(sent.len())));
        }
        let stats = relay.totals();
        relay.stop();
        relay.launch.configure(&in_database);
        if target == "postgres" {
            assert!(relay.launch.refusal().contains("migrate"));
        }
        assert!(!tool(&relay.launch, &["migrate", "--to", target], 0).contains(&*PASSWORD));
        if target == "postgres" {
            relay.launch.configure("");
            assert!(relay.launch.refusal().contains("moved away"));
            relay.launch.configure(config);
        }
        // The target is no longer empty.
        tool(&relay.launch, &["migrate", "--to", target], 1);
        relay.launch.configure(config);
        relay.start_again();
        assert_eq!(relay.launch.segments().is_empty(), target == "postgres");
        assert_eq!(relay.totals(), stats);
        assert_eq!(relay.wait_dead_letters(1), letters);
        for (n, first) in sent.iter().enumerate() {
            assert_fields(&relay.accept(keyed(n)), json!({"id": first["id"], "duplicate": true}));
        }
    }

    relay.operate("app", "resume");
    for seen in &receiver.wait(21)[1..] {
        let n = ids(&sent).iter().position(|id| *id == seen.id()).unwrap();
        assert_eq!(seen.text(), keyed(n)["body"].to_string());
    }
    relay.redrive(&letters[0]);
    assert_eq!(receiver.wait(22)[21].text(), r#""refused""#);
}
