//! SIGHUP.

use crate::support::*;

#[test]
fn a_reload_keeps_connections_and_queues_and_a_bad_file_changes_nothing() {
    let (old, new) = (Receiver::always(Status(200)), Receiver::always(Status(200)));
    let relay = Relay::start(&app(&old, &[]));
    let mut connection = Connection::open(relay.address);
    relay.operate("app", "pause");
    connection.send(&relay.inbound("before")).unwrap().expect(200);

    relay.reload("[destinations.app]\nurll = 1", "line 2");
    relay.reload(OPEN_SOURCE, "reloaded");
    relay.operate("app", "resume");
    assert_fields(&relay.destination("app"), json!({"parked": true, "pending": 1}));

    relay.reload(&app(&new, &[]), "reloaded");
    connection.send(&relay.inbound("after")).unwrap().expect(200);
    assert_eq!((new.wait(2).len(), old.count()), (2, 0));
}

#[test]
fn a_reload_that_narrows_egress_blocks_what_the_api_defined() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(ALLOW_LOOPBACK);
    relay.admin("PUT", "/destinations/app").json(json!({"url": receiver.url()})).send().expect(201);
    relay.send("app", 1);
    receiver.wait(1);
    relay.reload("", "reloaded");
    relay.send("app", 2);
    assert_eq!(relay.wait_dead_letters(1)[0]["cause"], "blocked_address");
    assert_eq!(receiver.count(), 1);
}
