//! The providers' own libraries sign what the relay accepts and verify what it passes on.

use std::process::{Command, Stdio};

use crate::support::*;

fn run(step: &str, input: &Value) -> Vec<Value> {
    let mut child = Command::new("python3")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("PYTHONPATH", "target/sdk")
        .args(["tests/sdk/providers.py", step])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("python3");
    // A script that has failed reads nothing, and its status says so below.
    serde_json::to_writer(child.stdin.take().unwrap(), input).ok();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{step} failed; scripts/test installs the libraries");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn official_libraries_sign_what_is_accepted_and_verify_what_is_passed_on() {
    let cases = run("sign", &Value::Null);
    let names: Vec<_> = cases.iter().map(|case| text(&case["name"])).collect();
    let receiver = Receiver::always(Status(200));
    let mut config = "[server]\npublic_url = 'https://hooks.example.com'\n".to_owned();
    for (name, case) in names.iter().zip(&cases) {
        config += &format!("[sources.{name}]\n{}", text(&case["config"]));
    }
    let secrets = "secrets = ['whsec_c2lnbmluZy1rZXktb2YtdGhlLXRlc3Rz']";
    config += &destination("app", &receiver.url(), &[&format!("sources = {names:?}"), secrets]);
    let relay = Relay::start(&config);

    let mut passed_on = Vec::new();
    for (name, case) in names.iter().zip(&cases) {
        let mut request = relay.anonymous("POST", &format!("/in/{name}{}", text(&case["query"])));
        for (header, value) in case["headers"].as_object().unwrap() {
            request = request.header(header, text(value));
        }
        let body = text(&case["body"]);
        request.clone().body(format!("{body} ")).send().expect_error(401);
        let answer = request.body(body).send();
        let expected = match *name {
            "discord" => (204, ""),
            "twilio" | "twilio-json" => (200, "<Response/>"),
            _ => (200, ""),
        };
        assert_eq!((answer.status, &*answer.text()), expected, "{name}");

        let seen = receiver.wait(passed_on.len() + 1).pop().unwrap();
        let headers = seen.headers.iter().map(|(n, v)| (n.as_str(), v.to_str().unwrap()));
        let headers = Value::from_iter(headers);
        passed_on.push(json!({"name": name, "headers": headers, "body": seen.text()}));
    }
    assert_eq!(run("verify", &passed_on.into()), names);
    relay.wait_stats(json!({"accepted": names.len()}));
}
