//! `hookwal wal` and `hookwal backup`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{fs, thread};

use crate::support::*;

const SMALL_SEGMENTS: &str = "[storage]\nsegment_size = '4KiB'\n";
const NO_RETENTION: &str = "[storage]\nsegment_size = '16KiB'\nretention = '0s'\n";

fn command(launch: &Launch, words: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hookwal"));
    command.args(words).current_dir(launch.path("")).env_clear();
    command.env("HOOKWAL_CONFIG", "relay.toml").env("HOOKWAL_DATA_DIR", "data");
    command
}

#[track_caller]
pub fn tool(launch: &Launch, words: &[&str], code: i32) -> String {
    let output = command(launch, words).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    said
}

pub fn files(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let stored = paths.filter(|path| path.is_file() && !path.ends_with("lock"));
    stored.map(|path| (path.file_name().unwrap().into(), fs::read(path).unwrap())).collect()
}

fn keyed(number: usize) -> Value {
    let body = format!("body-{number}-{}", "x".repeat(500));
    json!({"destination": "app", "idempotency_key": number.to_string(), "body": body})
}

/// A stopped relay with 30 messages waiting in several segments.
fn backlog(receiver: &Receiver) -> Relay {
    let mut relay = Relay::start(&format!("{SMALL_SEGMENTS}{}", app(receiver, &[])));
    relay.operate("app", "pause");
    (0..30).for_each(|number| drop(relay.accept(keyed(number))));
    relay.stop();
    relay
}

/// Flips a bit of the text, and gives the file.
pub fn spoil(launch: &Launch, text: &str) -> PathBuf {
    let spoilt = launch.segments().into_iter().find(|path| {
        let mut bytes = fs::read(path).unwrap();
        let found = bytes.windows(text.len()).position(|window| window == text.as_bytes());
        found.inspect(|&at| bytes[at] ^= 1).is_some() && fs::write(path, bytes).is_ok()
    });
    spoilt.unwrap()
}

#[test]
fn verify_tells_what_serve_would_do_and_changes_nothing() {
    let launch = backlog(&Receiver::always(Status(200))).launch;
    assert!(tool(&launch, &["wal", "verify"], 0).contains("would start; pending: 30"));
    assert!(tool(&launch, &["wal", "repair"], 0).contains("nothing was changed"));
    let file = spoil(&launch, "body-9-");
    let said = tool(&launch, &["wal", "verify"], 1);
    assert!(said.contains(file.file_name().unwrap().to_str().unwrap()), "{said}");
    assert!(said.contains("would start"), "{said}");
    fs::remove_file(launch.segments().pop().unwrap()).unwrap();
    let before = files(&launch.path("data"));
    assert!(tool(&launch, &["wal", "verify"], 1).contains("would refuse"));
    assert!(tool(&launch, &["backup", "copy"], 1).contains("no backup"));
    assert!(files(&launch.path("data")) == before);
    for verb in ["verify", "dump", "repair"] {
        tool(&launch, &["wal", verb, "--data-dir", "typo"], 1);
    }
    assert!(!launch.path("typo").exists());
}

#[test]
fn dump_shows_a_running_relay_without_secrets_and_bodies_only_on_request() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&format!("{ALLOW_LOOPBACK}{}", app(&receiver, &[])));
    let id = relay.inbound([0xff, 0]).header("x-key", "hush").send().message_id();
    relay.accept(json!({"url": format!("{}?hush", receiver.url()), "body": "words"}));
    let plain = tool(&relay.launch, &["wal", "dump"], 0);
    let full = tool(&relay.launch, &["wal", "dump", "--bodies"], 0);
    assert!(!plain.contains("words") && full.contains("words"));
    assert!(!full.contains("hush") && !full.contains("whsec_"), "{full}");
    let mut lines = full.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let line = lines.find(|line| line["record"] == "Accepted").unwrap();
    assert_fields(&line["data"], json!({"id": id, "destinations": ["app"]}));
    assert_eq!(line["body_base64"], "/wA=");
    assert!(time(&line["time"]).as_second() > 1_700_000_000);
    assert!(tool(&relay.launch, &["wal", "repair"], 1).contains("in use"));

    relay.send_many("app", 1000);
    let mut dump = command(&relay.launch, &["wal", "dump"]);
    let mut dump = dump.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(dump.stdout.take());
    let output = dump.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn repair_keeps_what_follows_a_missing_segment_and_lost_messages_can_be_sent_again() {
    let receiver = Receiver::always(Status(200));
    let mut relay = backlog(&receiver);
    fs::remove_file(spoil(&relay.launch, "body-9-")).unwrap();
    spoil(&relay.launch, "body-25-");
    let before = files(&relay.launch.path("data"));
    let said = tool(&relay.launch, &["wal", "repair"], 0);
    assert!(said.contains("is missing") && said.contains("cannot be sent"), "{said}");
    let mut kept = files(&relay.launch.path("data/before-repair-1"));
    assert!(kept.remove(&OsString::from("report.txt")).is_some() && kept == before);
    tool(&relay.launch, &["wal", "verify"], 0);

    relay.start_again();
    relay.operate("app", "resume");
    let stats = relay.wait_stats(json!({"pending": 0, "delivering": 0, "dead_letters": 1}));
    assert_eq!(stats["accepted"], receiver.count() + 1);
    assert!(receiver.count() >= 23);
    (0..30).for_each(|number| drop(relay.envelope(keyed(number)).send()));
    relay.wait_stats(json!({"pending": 0, "completed": 30}));
    let bodies: BTreeSet<_> = receiver.seen().into_iter().map(|seen| seen.body).collect();
    assert_eq!((bodies.len(), receiver.count()), (30, 30));
}

#[test]
fn repair_without_a_checkpoint_brings_an_old_dead_letter_back_from_its_copies() {
    let receiver = Receiver::in_turn([Status(400), Status(200)]);
    let mut relay = Relay::start(&format!("{NO_RETENTION}{}", app(&receiver, &[])));
    relay.send("app", "old");
    let letter = relay.wait_dead_letters(1).remove(0);
    wait_until("the first segment goes", || {
        relay.send("app", "x".repeat(4000));
        !relay.launch.path("data/0000000001.wal").exists()
    });
    relay.stop();
    for name in files(&relay.launch.path("data")).keys().filter_map(|name| name.to_str()) {
        if name.ends_with(".checkpoint") {
            fs::write(relay.launch.path("data").join(name), "spoilt").unwrap();
        }
    }
    assert!(relay.launch.refusal().contains("hookwal wal repair"));
    assert!(tool(&relay.launch, &["wal", "repair"], 0).contains("signing secrets"));
    relay.start_again();
    assert_eq!(relay.wait_dead_letters(1)[0]["id"], letter["id"]);
    relay.wait_stats(json!({"pending": 0, "delivering": 0}));
    let count = receiver.count();
    relay.redrive(&letter);
    assert!(receiver.wait(count + 1)[count].text().contains("old"));
}

#[test]
fn a_repair_that_is_killed_at_any_rename_is_finished_by_the_next() {
    let launch = backlog(&Receiver::always(Status(200))).launch;
    spoil(&launch, "body-9-");
    let before = files(&launch.path("data"));
    let kill = |nth| {
        let inject = format!("inject=/^rename:signal=KILL:when={nth}");
        let mut strace = Command::new("strace");
        strace.args(["-e", "trace=/^rename", "-e", &inject, env!("CARGO_BIN_EXE_hookwal")]);
        strace.args(["wal", "repair", "--data-dir", "data"]).current_dir(launch.path(""));
        assert_eq!(strace.output().unwrap().status.code(), None);
    };
    // Until the new store is whole, each run starts afresh. After that, each gets a step further.
    let unfinished = launch.path("data/repair.unfinished");
    for nth in (1..).take_while(|_| !unfinished.exists()) {
        assert!(files(&launch.path("data")) == before);
        kill(nth);
    }
    assert!(launch.refusal().contains("middle of a repair"));
    while fs::read_dir(launch.path("data/repair.ready")).map_or(true, |left| left.count() > 2) {
        kill(2);
    }
    assert!(tool(&launch, &["wal", "repair"], 0).contains("kept pending: 30"));
    let kept = files(&launch.path("data/before-repair-1"));
    assert!(before.iter().all(|(name, bytes)| kept[name] == *bytes));
    tool(&launch, &["wal", "verify"], 0);
}

#[test]
fn a_backup_under_load_and_clean_up_holds_all_that_was_acknowledged() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&format!("{NO_RETENTION}{}", app(&receiver, &[])));
    let launch = &relay.launch;
    fs::write(launch.path("data/admin-token"), TOKEN).unwrap();
    fs::create_dir(launch.path("data/index")).unwrap();
    relay.operate("app", "pause");
    let acknowledged = Mutex::new(0);
    let counts = thread::scope(|scope| {
        let backups = scope.spawn(|| {
            wait_until("clean-up begins", || !launch.path("data/0000000001.wal").exists());
            ["a", "b", "c", "d"].map(|name| {
                let count = *acknowledged.lock().unwrap();
                tool(launch, &["backup", name], 0);
                tool(launch, &["wal", "verify"], 0);
                (name, count)
            })
        });
        for number in (0..).take_while(|_| !backups.is_finished()) {
            relay.accept(json!([keyed(number), {"type": "unheard", "body": "x".repeat(5000)}]));
            *acknowledged.lock().unwrap() = number + 1;
        }
        backups.join().unwrap()
    });
    for (name, count) in counts {
        let folder = launch.path(name);
        assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);
        let mut restored = launch.clone();
        *restored.args.last_mut().unwrap() = name;
        restored.env.clear();
        let restored = restored.start();
        let pending = restored.get("/stats")["pending"].as_u64().unwrap();
        assert!(pending >= count as u64);
        restored.envelope((0..count).map(keyed).collect::<Value>()).send();
        assert_fields(&restored.get("/stats"), json!({"duplicates": count, "pending": pending}));
    }
    assert!(tool(launch, &["backup", "a"], 1).contains("not empty"));
}

#[test]
fn an_interrupted_backup_does_not_pass_for_one() {
    let mut launch = backlog(&Receiver::always(Status(200))).launch;
    let mut backup = Command::new("strace");
    backup.args(["-e", "inject=fdatasync:signal=KILL:when=2", env!("CARGO_BIN_EXE_hookwal")]);
    backup.args(["backup", "copy", "--data-dir", "data"]).current_dir(launch.path(""));
    assert_eq!(backup.output().unwrap().status.code(), None);
    for verb in ["verify", "repair"] {
        assert!(tool(&launch, &["wal", verb, "--data-dir", "copy"], 1).contains("interrupted"));
    }
    *launch.args.last_mut().unwrap() = "copy";
    assert!(launch.refusal().contains("interrupted"));
}

#[test]
fn a_store_is_rewritten_only_by_its_owner() {
    let relay = backlog(&Receiver::always(Status(200)));
    let said = tool(&relay.launch, &["wal", "repair"], 0);
    assert!(said.contains("no damage"), "{said}");
    // Only root can give a folder away, and only root could then write in it.
    if std::os::unix::fs::chown(relay.launch.path("data"), Some(4242), None).is_ok() {
        for words in [&["wal", "repair"][..], &["migrate", "--to", "postgres"]] {
            let said = tool(&relay.launch, words, 1);
            assert!(said.contains("sudo -u '#4242'"), "{said}");
        }
    }
}
