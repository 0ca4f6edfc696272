//! OpenTelemetry spans, read by a collector on loopback.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

fn traced(config: &str, collector: &Receiver) -> Launch {
    let endpoint = format!("http://{}", collector.address);
    Launch::new(config).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
}

/// In the order in which they began.
fn spans(collector: &Receiver) -> Vec<Span> {
    let seen = collector.seen();
    let batches = seen.iter().map(|it| ExportTraceServiceRequest::decode(&it.body[..]).unwrap());
    let scopes = batches.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans);
    let mut spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
    spans.sort_by_key(|span| span.start_time_unix_nano);
    spans
}

fn sent(collector: &Receiver) -> String {
    collector.seen().iter().map(|seen| String::from_utf8_lossy(&seen.body)).collect()
}

fn hex(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(bytes)
}

#[test]
fn an_accept_and_its_attempts_join_the_senders_trace_and_hold_no_secret() {
    let (collector, receiver) = (Receiver::always(Status(200)), Receiver::in_turn([Status(503)]));
    let config = destination("app", &(receiver.url() + "/hush?hush"), &[RETRY_SOON]);
    let mut relay = traced(&config, &collector)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=key")
        .env("OTEL_SERVICE_NAME", "edge-relay")
        .start();
    let envelope = relay.envelope(json!({"destination": "app", "body": "hush"}));
    let answer = envelope.header("traceparent", &format!("00-{TRACE}-{PARENT}-01")).send().json();
    relay.wait_stats(json!({"completed": 1}));
    relay.stop();

    let [accept, attempts @ ..] = &spans(&collector)[..] else { panic!("no spans") };
    assert_eq!((&*accept.name, &*hex(&accept.parent_span_id)), ("accept", PARENT));
    assert_eq!(hex(&accept.trace_id), TRACE);
    for (attempt, seen) in attempts.iter().zip(receiver.seen()) {
        assert_eq!((&*attempt.name, &attempt.parent_span_id), ("attempt", &accept.span_id));
        let traceparent = format!("00-{TRACE}-{}-01", hex(&attempt.span_id));
        assert_eq!(seen.header("traceparent"), Some(&*traceparent));
    }
    let error = |span: &Span| span.status.clone().unwrap_or_default().message;
    assert_eq!(spans(&collector).iter().map(error).collect::<Vec<_>>(), ["", "HTTP 503", ""]);
    let (export, sent) = (&collector.seen()[0], sent(&collector));
    assert!(export.line.contains("/v1/traces") && export.header("x-team") == Some("key"));
    assert!(sent.contains("edge-relay") && sent.contains(text(&answer["id"])));
    assert!(!sent.contains("hush") && !sent.contains(TOKEN));
}

#[test]
fn without_a_senders_trace_one_begins_here_and_lasts_through_a_restart() {
    let (collector, receiver) = (Receiver::always(Status(200)), Receiver::always(Status(200)));
    let mut relay = traced(&app(&receiver, &[]), &collector).start();
    relay.operate("app", "pause");
    relay.inbound("x").header("x-request-id", "theirs").send().expect(200);
    relay.restart();
    relay.operate("app", "resume");
    assert_eq!(relay.wait_attempts(1)[0]["correlation_id"], "theirs");
    relay.stop();
    let [accept, attempt] = &spans(&collector)[..] else { panic!("not two spans") };
    assert!(accept.parent_span_id.is_empty() && attempt.parent_span_id == accept.span_id);
    assert_eq!(receiver.seen()[0].header("tracestate"), None);
    assert!(!sent(&collector).contains("unknown_service"));
}

#[test]
fn the_standard_switches_turn_spans_off() {
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "TRUE"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ] {
        let (collector, receiver) = (Receiver::always(Status(200)), Receiver::always(Status(200)));
        let mut relay = traced(&app(&receiver, &[]), &collector).env(name, value).start();
        relay.send("app", 1);
        relay.wait_stats(json!({"completed": 1}));
        relay.stop();
        assert_eq!(collector.connections(), 0, "{name}");
        assert_eq!(relay.process.stderr.text().contains("http/protobuf"), value == "grpc");
    }
}

#[test]
fn a_collector_that_hangs_holds_up_neither_deliveries_nor_the_stop() {
    let (collector, receiver) = (Receiver::always(Hold), Receiver::always(Status(200)));
    let mut relay = traced(&app(&receiver, &[]), &collector)
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "16")
        .start();
    relay.send("app", 1);
    collector.wait(1);
    relay.send_many("app", 200);
    relay.wait_stats(json!({"completed": 201}));
    relay.stop();
}
