//! The receiver gets the sender's bytes.

use crate::support::*;

const ODD_JSON: &str =
    "{ \"b\" :1.50,\"b\":\t\"\\/\\u00e9é\" ,\r\n \"a\":[1e400, 12345678901234567890123 ] }";

#[test]
fn bytes_are_the_same_on_first_try_retry_restart_and_redrive() {
    let receiver = Receiver::scripted(|seen| if seen.attempt() == 1 { Status(500) } else { Hold });
    let mut relay = Relay::start(&app(&receiver, &[RETRY_SOON, NO_CIRCUIT]));
    let raw = format!(" {ODD_JSON}\r\n");
    let raw_id = relay.inbound(raw.as_str()).send().message_id();
    relay.envelope(format!(r#"{{"body": {ODD_JSON} , "destination": "app"}}"#)).send().expect(202);
    receiver.wait(4);

    relay.kill();
    receiver.answer(Status(400));
    relay.start_again();
    let letters = relay.wait_dead_letters(2);
    receiver.answer(Status(200));
    letters.iter().for_each(|letter| relay.redrive(letter));

    for seen in receiver.wait(8) {
        assert_eq!(seen.text(), if seen.id() == raw_id { &raw } else { ODD_JSON });
    }
}

#[test]
fn any_bytes_arrive_intact_with_their_content_type() {
    let multipart = b"--x\r\ncontent-disposition: form-data; name=\"f\"\r\n\r\n\xff\0\r\n--x--\r\n";
    let bodies: [(Option<&str>, Vec<u8>); 6] = [
        (Some("application/octet-stream"), (0..=255).collect()),
        (Some("multipart/form-data; boundary=x"), multipart.to_vec()),
        (Some("application/x-www-form-urlencoded"), b"a=b+c%20d".to_vec()),
        (Some("application/json"), Vec::new()),
        (Some("text/plain; charset=latin1"), (0..3_000_000).map(|n| (n % 251) as u8).collect()),
        (None, b"untyped".to_vec()),
    ];
    let receiver = Receiver::always(Status(200));
    let mut relay = Relay::start(&app(&receiver, &[]));
    let send_all = |relay: &Relay| {
        bodies.each_ref().map(|(content_type, body)| match content_type {
            Some(name) => relay.inbound(&body[..]).header("content-type", name).send().message_id(),
            None => relay.inbound(&body[..]).send().message_id(),
        })
    };
    let from_memory = send_all(&relay);
    relay.wait_stats(json!({"completed": 6}));
    relay.operate("app", "pause");
    let from_disk = send_all(&relay);
    relay.crash_and_restart();
    relay.operate("app", "resume");

    let seen = receiver.wait(12);
    for (id, (content_type, body)) in
        from_memory.iter().chain(&from_disk).zip(bodies.iter().cycle())
    {
        let arrived = seen.iter().find(|seen| seen.id() == id).unwrap();
        assert_eq!(arrived.header("content-type"), *content_type);
        assert!(arrived.body == *body, "{content_type:?} was altered");
    }
}

#[test]
fn a_compressed_body_is_passed_on_still_compressed() {
    // 20,000 zero bytes.
    let hex = b"1f8b0800000000000203edc13101000000c2a0f54f6d0d0fa00000000000\
                0000000000000000000000000000783002532f97204e0000";
    let gzip = data_encoding::HEXLOWER.decode(hex).unwrap();
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&(app(&receiver, &[]) + "[server]\nmax_body = '4KiB'"));
    relay.inbound(&gzip[..]).header("content-encoding", "gzip").send().expect(200);
    let seen = &receiver.wait(1)[0];
    assert_eq!((&seen.body, seen.header("content-encoding")), (&gzip, Some("gzip")));
}

#[test]
fn a_chunked_body_arrives_whole() {
    let receiver = Receiver::always(Status(200));
    let relay = Relay::start(&app(&receiver, &[]));
    let body = "0123456".repeat(1000);
    relay.anonymous("POST", "/in/open").chunked(body.as_bytes()).send().expect(200);
    assert_eq!(receiver.wait(1)[0].text(), body);
}
