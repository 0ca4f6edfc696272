//! SIGHUP, and `hookwal check`.

use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

pub fn reload(relay: &Relay, config: &str, said: &str) {
    let count = || relay.process.stderr.text().matches(said).count();
    let before = count();
    relay.launch.configure(config);
    relay.process.signal(Signal::HUP);
    wait_until(said, || count() > before);
}

#[test]
fn a_reload_keeps_connections_and_queues_and_a_bad_file_changes_nothing() {
    let (old, new) = (Receiver::always(Status(200)), Receiver::always(Status(200)));
    let relay = Relay::start(&app(&old, &[]));
    let mut connection = Connection::open(relay.address);
    relay.operate("app", "pause");
    connection.send(&relay.inbound("before")).unwrap().expect(200);

    reload(&relay, "[destinations.app]\nurll = 1", "line 2");
    reload(&relay, OPEN_SOURCE, "reloaded");
    relay.operate("app", "resume");
    assert_fields(&relay.destination("app"), json!({"parked": true, "pending": 1}));

    reload(&relay, &app(&new, &[]), "reloaded");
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
    reload(&relay, "", "reloaded");
    relay.send("app", 2);
    assert_eq!(relay.wait_dead_letters(1)[0]["cause"], "blocked_address");
    assert_eq!(receiver.count(), 1);
}

#[test]
fn check_takes_a_file_as_people_save_it_and_names_the_line_of_a_fault() {
    let folder = tempfile::tempdir().unwrap();
    for (config, is_valid, said) in [
        (
            "\u{feff}[server]\r\nmax_body = '25MB'\r\n[defaults]\r\nmax_age = '1h 30m'\r\n",
            true,
            "valid",
        ),
        ("[server]\n\nmax_bdoy = 1", false, "line 3"),
        (
            "[sources.a]\nverify = 'token'\nsecrets = ['${UNSET_IN_THIS_TEST}']",
            false,
            "UNSET_IN_THIS_TEST",
        ),
        ("\n[sources.a]\nverify = 'token'", false, "line 2"),
    ] {
        std::fs::write(folder.path().join("hookwal.toml"), config).unwrap();
        let mut check = Command::new(env!("CARGO_BIN_EXE_hookwal"));
        let output = check.arg("check").current_dir(&folder).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() == is_valid && text.contains(said), "{text}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
