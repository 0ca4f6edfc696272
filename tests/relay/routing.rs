//! Which destinations a message goes to.

use std::collections::BTreeSet;

use crate::support::*;

fn destinations(answer: &Value) -> Vec<&str> {
    let deliveries = answer["deliveries"].as_array().unwrap();
    let mut names: Vec<_> = deliveries.iter().map(|d| text(&d["destination"])).collect();
    names.sort();
    names
}

#[test]
fn a_message_fans_out_by_source_type_and_tenant() {
    let receiver = Receiver::always(Status(200));
    let subscribers: [(_, &[_]); 6] = [
        ("named", &[]),
        ("orders", &["types = ['order.*']"]),
        ("paid", &["types = ['order.paid', 'invoice.paid']"]),
        ("inbound", &["sources = ['open']"]),
        ("both", &["sources = ['open', 'api']", "types = ['invoice.*']"]),
        ("acme", &["types = ['*']", "tenant = 'acme'"]),
    ];
    let config = subscribers.map(|(name, settings)| destination(name, &receiver.url(), settings));
    let relay = Relay::start(&(config.concat() + OPEN_SOURCE));
    for (mut envelope, expected) in [
        (json!({"type": "order.paid"}), &["orders", "paid"][..]),
        (json!({"type": "order.shipped"}), &["orders"]),
        (json!({"type": "invoice.paid"}), &["both", "paid"]),
        (json!({"type": "order.paid", "tenant": "acme"}), &["acme"]),
        (json!({"type": "order.paid", "destination": "named"}), &["named"]),
        (json!({"type": "orders"}), &[]),
        (json!({"type": "order.paid", "tenant": "other"}), &[]),
    ] {
        envelope["body"] = 1.into();
        assert_eq!(destinations(&relay.accept(envelope.clone())), expected, "{envelope}");
    }
    let untyped = relay.inbound("x").send().message_id();
    relay.wait_stats(json!({"accepted": 8, "unrouted": 2, "completed": 8, "pending": 0}));
    let attempts = relay.wait_attempts(8);
    let attempt = attempts.iter().find(|line| line["message_id"] == untyped).unwrap();
    assert_eq!(attempt["destination"], "inbound");
}

#[test]
fn each_whole_url_is_a_destination_of_its_own_for_its_tenant() {
    // A URL's destination is listed only while it has work, so this receiver finishes none.
    let receiver = Receiver::always(Hold);
    let mut relay = Relay::start(ALLOW_LOOPBACK);
    let name = |relay: &Relay, query: &str, tenant: &str| {
        let envelope = json!({"url": receiver.url() + query, "tenant": tenant, "body": 1});
        destinations(&relay.accept(envelope))[0].to_owned()
    };
    let names = [("?a", "x"), ("?b", "x"), ("?a", "y")].map(|(q, tenant)| name(&relay, q, tenant));
    assert_eq!(BTreeSet::from(names.clone()).len(), 3);
    assert!(receiver.wait(3).iter().any(|seen| seen.line == "POST /hook?b HTTP/1.1"));

    relay.crash_and_restart();
    assert_eq!(name(&relay, "?a", "x"), names[0]);
    assert_eq!(relay.destination(&names[1])["url"], receiver.url() + "?b");
}
