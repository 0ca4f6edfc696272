//! Under load, nothing acknowledged is lost with a leader or a database.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustix::process::Signal;

use crate::support::*;

const SMALL_SEGMENTS: &str = "[storage]\nsegment_size = '64KiB'\n";

#[derive(Default)]
struct Ledger {
    /// The body of each acknowledged message, by its id.
    acknowledged: Mutex<HashMap<String, String>>,
    closed: AtomicBool,
}

impl Ledger {
    fn send_until_closed(&self, node: SocketAddr) {
        while !self.closed.load(Relaxed) {
            let body = fastrand::u64(..).to_string().repeat(fastrand::usize(1..100));
            let request = Request::new(node, "POST", "/in/open").body(body.as_str());
            match Connection::try_open(node).and_then(|mut connection| connection.send(&request)) {
                Ok(answer) if answer.status != 503 => {
                    let earlier = self.acknowledged.lock().insert(answer.message_id(), body);
                    assert!(earlier.is_none(), "an id was given twice");
                    thread::sleep(ms(5));
                }
                _ => thread::sleep(ms(50)),
            }
        }
    }
}

/// Two senders at each node.
struct Load {
    ledger: Arc<Ledger>,
    senders: Vec<JoinHandle<()>>,
}

impl Load {
    fn on(nodes: [&Relay; 2]) -> Self {
        let ledger = Arc::<Ledger>::default();
        let senders = nodes.repeat(2).into_iter().map(|node| {
            let (ledger, address) = (ledger.clone(), node.address);
            thread::spawn(move || ledger.send_until_closed(address))
        });
        let load = Self { senders: senders.collect(), ledger };
        load.wait_for_more();
        load
    }

    #[track_caller]
    fn wait_for_more(&self) {
        let count = || self.ledger.acknowledged.lock().len();
        let goal = count() + 100;
        wait_until("more is acknowledged", || count() >= goal);
    }

    #[track_caller]
    fn assert_all_arrives(mut self, node: &Relay, receiver: &Receiver) {
        self.wait_for_more();
        self.ledger.closed.store(true, Relaxed);
        self.senders.drain(..).for_each(|sender| sender.join().unwrap());
        node.wait_stats(json!({"pending": 0, "delivering": 0, "failed": 0}));
        let seen = receiver.seen();
        let arrived: HashMap<_, _> = seen.iter().map(|seen| (seen.id(), seen.text())).collect();
        for (id, body) in self.ledger.acknowledged.lock().iter() {
            assert_eq!(arrived.get(id.as_str()), Some(&body.as_str()), "{id} was acknowledged");
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.ledger.closed.store(true, Relaxed);
    }
}

/// A node that changes its role closes its connections, so there may be no answer.
#[track_caller]
fn wait_status(node: &Relay, status: u16) {
    wait_for(|| match Connection::open(node.address).send(&node.inbound("probe")) {
        Ok(answer) if answer.status == status => Ok(()),
        answer => Err(format!("expected {status}, not {:?}", answer.map(|answer| answer.text()))),
    });
}

#[test]
fn a_follower_takes_over_from_a_killed_leader() {
    let (database, receiver) = (Database::create(), Receiver::always(Status(200)));
    let (mut leader, follower) =
        two_nodes(&(app(&receiver, &[]) + SMALL_SEGMENTS), &database.url());
    // What is acknowledged from here on can reach the receiver only by way of the database.
    leader.operate("app", "pause");
    let load = Load::on([&leader, &follower]);
    let killed = Instant::now();
    leader.process.signal(Signal::KILL);
    leader.process.exit();
    follower.anonymous("GET", "/health").send().expect(200);
    wait_status(&follower, 200);
    let gap = killed.elapsed();
    println!("Service was back {gap:.1?} after the kill.");
    assert!(gap < Duration::from_secs(20), "twice the 10 s that a quiet machine may take");
    follower.wait_role("leading");
    follower.operate("app", "resume");
    load.assert_all_arrives(&follower, &receiver);
}

#[test]
fn a_leader_woken_after_its_lease_does_nothing_stale_and_follows() {
    let (database, receiver) = (Database::create(), Receiver::always(Status(200)));
    let timed = Receiver::always(Status(200));
    let config = app(&receiver, &[]) + &destination("timed", &timed.url(), &[]) + SMALL_SEGMENTS;
    let (old, new) = two_nodes(&config, &database.url());
    let load = Load::on([&old, &new]);
    old.accept(json!({"destination": "timed", "delay": "2s", "body": "falls due in the freeze"}));
    old.process.signal(Signal::STOP);
    new.wait_role("leading");
    wait_status(&new, 200);
    new.wait_destination("timed", json!({"pending": 0, "delivering": 0}));
    let sent = timed.wait(1).len();

    old.process.signal(Signal::CONT);
    old.wait_role("following");
    wait_status(&old, 200);
    load.wait_for_more();
    assert_eq!(timed.count(), sent, "the old leader sent what its successor had finished");
    let ledger = load.ledger.clone();
    load.assert_all_arrives(&old, &receiver);
    // It could have delivered what it acknowledged on its own, but not have stored it.
    let stored = new.list("/messages?limit=1000");
    let stored = ids(&stored);
    assert!(ledger.acknowledged.lock().keys().all(|id| stored.contains(&id.as_str())));
}

#[test]
fn senders_get_503_while_the_database_is_away_and_then_all_resumes() {
    let (mut cluster, receiver) = (Cluster::create(), Receiver::always(Status(200)));
    let config = app(&receiver, &[]) + SMALL_SEGMENTS;
    let (first, second) = two_nodes(&config, &cluster.url("postgres"));
    first.operate("app", "pause");
    let load = Load::on([&first, &second]);
    cluster.crash();
    first.wait_role("deposed");
    for node in [&first, &second] {
        wait_status(node, 503);
        node.anonymous("GET", "/ready").send().expect(503);
        node.anonymous("GET", "/health").send().expect(200);
    }
    cluster.start();
    for node in [&first, &second] {
        wait_status(node, 200);
        assert!(!node.process.stderr.text().contains(&*PASSWORD));
    }
    second.operate("app", "resume");
    load.assert_all_arrives(&second, &receiver);
}

#[test]
fn a_running_node_refuses_an_empty_database_or_another_store_and_resumes_with_its_own() {
    let (database, receiver) = (Database::create(), Receiver::always(Status(200)));
    let config = on_postgres(&app(&receiver, &[]), &database.url());
    let node = Relay::start(&config);
    node.operate("app", "pause");
    let sent = node.send("app", "acknowledged");
    let refuses = |why: &str| {
        wait_until(why, || node.process.stderr.text().contains(why));
        wait_status(&node, 503);
    };

    database.sql("ALTER SCHEMA public RENAME TO own; CREATE SCHEMA public");
    refuses("the database is empty");
    assert_eq!(database.sql("SELECT to_regclass('hookwal_lease') IS NULL"), "t");
    Relay::start(&config).stop();
    refuses("the database holds another store");

    database.sql("DROP SCHEMA public CASCADE; ALTER SCHEMA own RENAME TO public");
    wait_status(&node, 200);
    node.operate("app", "resume");
    wait_until("it arrives", || receiver.seen().iter().any(|seen| seen.id() == sent["id"]));
}

#[test]
fn the_nodes_move_to_a_promoted_synchronous_standby() {
    let (mut primary, receiver) = (Cluster::create(), Receiver::always(Status(200)));
    let standby = primary.synchronous_standby();
    let both = format!("{},{}", standby.host(), primary.host());
    let url = primary.url("postgres").replace(&primary.host(), &both);
    let (first, second) = two_nodes(&(app(&receiver, &[]) + SMALL_SEGMENTS), &url);
    first.operate("app", "pause");
    let load = Load::on([&first, &second]);
    primary.crash();
    assert_eq!(standby.sql("postgres", "SELECT pg_promote()"), "t");
    wait_status(&first, 200);
    wait_status(&second, 200);
    second.operate("app", "resume");
    load.assert_all_arrives(&second, &receiver);
}

#[test]
fn a_leader_that_is_stopped_gives_up_its_lease() {
    let (database, receiver) = (Database::create(), Receiver::always(Status(200)));
    let (mut leader, follower) = two_nodes(&app(&receiver, &[]), &database.url());
    let load = Load::on([&leader, &follower]);
    // With the follower held back, the lease stays as the leader left it.
    follower.process.signal(Signal::STOP);
    leader.stop();
    assert_eq!(database.sql("SELECT node IS NULL FROM hookwal_lease"), "t");
    follower.process.signal(Signal::CONT);
    follower.wait_role("leading");
    wait_status(&follower, 200);
    load.assert_all_arrives(&follower, &receiver);
}

#[test]
fn a_database_host_that_hangs_does_not_hide_the_others() {
    // The system takes its connections, and nobody ever answers them.
    let (database, hung) = (Database::create(), TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = format!("{},{}", hung.local_addr().unwrap(), database.host());
    let url = database.url().replace(&database.host(), &hosts);
    Relay::start(&on_postgres("", &url)).accept(json!({"type": "stored", "body": 1}));
}

#[test]
fn a_follower_whose_read_of_the_log_hangs_takes_over_all_the_same() {
    let database = Database::create();
    let mut leader = Relay::start(&on_postgres("", &database.url()));
    let sent = leader.accept(json!({"type": "stored", "body": 1}));
    let proxy = FreezingProxy::to(database.host(), "hookwal_extents");
    let url = database.url().replace(&database.host(), &proxy.address.to_string());
    let follower = Relay::start(&on_postgres("", &url));
    wait_until("its read hangs", || proxy.has_frozen());
    leader.stop();
    // The read would time out by itself only after twice as long as this waits.
    follower.wait_role("leading");
    wait_until("it has the message", || {
        follower.admin("GET", &message_path(&sent)).send().status == 200
    });
}
