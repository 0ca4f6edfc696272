//! Requests and answers agree with `/openapi.json`. A new operation needs one line in the tour.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn every_operation_does_as_described() {
    let receiver = Receiver::always(Status(400));
    let relay = Relay::start(
        &(app(&receiver, &[]) + &destination("idle", &receiver.url(), &[]) + ALLOW_LOOPBACK),
    );
    let mut tour = Tour::new(&relay);
    for operation in ["health", "ready", "stats", "metrics", "events", "openapi"] {
        tour.call(operation, &[]);
    }

    let envelope = json!({"destination": "app", "type": "a", "headers": {"x-a": "b"}, "body": 1});
    let sent = tour.send("send_message", &[], json!([envelope, envelope]));
    tour.send("send_message", &[], envelope);
    tour.send("receive_webhook", &["open"], json!("any bytes"));
    let letters = relay.wait_dead_letters(4);
    let (message, letters) = (text(&sent[0]["id"]), ids(&letters));

    for operation in ["pause_destination", "show_destination", "show_secret", "reset_circuit"] {
        tour.call(operation, &["app"]);
    }
    tour.call("show_message", &[message]);
    tour.call("show_body", &[message]);
    tour.send("replay_message", &[message], json!({"to": "app"}));
    tour.call("show_delivery", &[letters[0]]);
    tour.call("redrive_dead_letter", &[letters[0]]);
    tour.call("retry_delivery", &[letters[0]]);
    tour.call("cancel_delivery", &[letters[0]]);
    tour.call("discard_dead_letter", &[letters[1]]);
    tour.call("erase_message", &[message]);
    tour.call("show_message", &[message]);

    let request = json!({"action": "replay", "source": "api", "rate": "1/h", "review": true});
    let job = tour.send("create_job", &[], request);
    for operation in ["show_job", "start_job", "cancel_job"] {
        tour.call(operation, &[text(&job["id"])]);
    }
    for list in ["messages", "deliveries", "dead_letters", "error_groups", "jobs", "audit"] {
        assert_ne!(tour.call(&format!("list_{list}"), &[]), json!([]), "{list}");
    }
    tour.call("resume_destination", &["app"]);
    tour.send("define_source", &["made"], json!({"verify": "none"}));
    tour.send("define_destination", &["made"], json!({"url": receiver.url(), "types": ["a"]}));
    tour.send("create_token", &[], json!({"name": "made", "scopes": ["read"], "tenant": "acme"}));
    for operation in ["list_sources", "list_destinations", "list_tokens", "whoami"] {
        tour.call(operation, &[]);
    }
    for operation in [
        "show_source",
        "rotate_secret",
        "test_destination",
        "delete_destination",
        "delete_source",
        "delete_token",
    ] {
        tour.call(operation, &["made"]);
    }
    tour.send("define_destination", &["pulled"], json!({"pull": true}));
    relay.send("pulled", 1);
    let receipts =
        [tour.send("pull", &["pulled"], json!({"max": 2, "wait": "5s"}))[0]["receipt"].take()];
    for operation in ["extend", "nack", "ack"] {
        tour.send(operation, &["pulled"], json!({"receipts": receipts}));
    }
    tour.finish();
}

struct Tour<'a> {
    relay: &'a Relay,
    description: Value,
    called: BTreeSet<String>,
}

impl<'a> Tour<'a> {
    fn new(relay: &'a Relay) -> Self {
        Self { relay, description: relay.get("/openapi.json"), called: BTreeSet::new() }
    }

    fn operations(&self) -> impl Iterator<Item = (&String, String, &Value)> {
        fields(&self.description["paths"]).flat_map(|(path, item)| {
            fields(item).map(move |(method, operation)| (path, method.to_uppercase(), operation))
        })
    }

    fn call(&mut self, id: &str, arguments: &[&str]) -> Value {
        self.send(id, arguments, Value::Null)
    }

    /// Calls an operation, which must succeed. `arguments` fill its path; a null body is none.
    fn send(&mut self, id: &str, arguments: &[&str], body: Value) -> Value {
        self.called.insert(id.to_owned());
        let found = self.operations().find(|(.., operation)| operation["operationId"] == id);
        let (template, method, operation) =
            found.unwrap_or_else(|| panic!("{id} is not described"));
        let mut arguments = arguments.iter();
        let fill =
            |part| if str::starts_with(part, '{') { *arguments.next().unwrap() } else { part };
        let path = template.split('/').map(fill).collect::<Vec<_>>().join("/");
        let mut request = self.relay.anonymous(&method, &path);
        if body.is_null() {
            assert_ne!(operation["requestBody"]["required"], true, "{id} needs a body");
        } else {
            self.check_content(id, &operation["requestBody"], "application/json", &body);
            request = request.json(body);
        }
        if operation.get("security").is_some() {
            self.check_answer(operation, "4XX", &request.send().expect(401));
            request = request.bearer(TOKEN);
        }
        let content = &operation["responses"]["200"]["content"];
        if content.get("text/event-stream").is_some() {
            self.relay.events();
            return Value::Null;
        }
        if content.get("application/x-ndjson").is_some() {
            let export = request.clone().header("accept", "application/x-ndjson").send();
            self.check_answer(operation, "200", &export.expect(200));
        }
        let answer = request.send();
        assert!(answer.status < 300, "{id}: {}", answer.text());
        self.check_answer(operation, &answer.status.to_string(), &answer)
    }

    fn check_answer(&self, operation: &Value, status: &str, answer: &Response) -> Value {
        let (id, described) = (text(&operation["operationId"]), &operation["responses"][status]);
        assert!(described.is_object(), "{id} does not describe {status}");
        assert!(fields(&described["headers"]).all(|(name, _)| answer.header(name).is_some()));
        if described.get("content").is_none() {
            assert_eq!(answer.text(), "", "{id} describes no body");
            return Value::Null;
        }
        let media = answer.header("content-type").unwrap().split(';').next().unwrap();
        let mut values = match media {
            "application/json" => vec![answer.json()],
            "application/x-ndjson" => answer.text().lines().map(|l| l.parse().unwrap()).collect(),
            _ => vec![answer.text().into()],
        };
        values.iter().for_each(|value| self.check_content(id, described, media, value));
        values.pop().unwrap_or_default()
    }

    fn check_content(&self, id: &str, described: &Value, media: &str, value: &Value) {
        let content = &described["content"];
        if content.get("*/*").is_none() {
            assert!(content.get(media).is_some(), "{id} does not describe {media}");
            let checked = self.check(&content[media]["schema"], value, true);
            checked.unwrap_or_else(|why| panic!("{id}: {why}"));
        }
    }

    fn resolve<'s>(&'s self, schema: &'s Value) -> &'s Value {
        let Some(target) = schema["$ref"].as_str() else { return schema };
        self.description.pointer(&target[1..]).unwrap_or_else(|| panic!("{target} is missing"))
    }

    fn describes(&self, schema: &Value, field: &str) -> bool {
        let schema = self.resolve(schema);
        schema["properties"].get(field).is_some()
            || items(&schema["allOf"]).any(|part| self.describes(part, field))
    }

    /// The part of JSON Schema that is in use. A `whole` schema must also name every field.
    fn check(&self, schema: &Value, value: &Value, whole: bool) -> Result<(), String> {
        let schema = self.resolve(schema);
        for (keyword, rule) in fields(schema) {
            let holds = match keyword.as_str() {
                "type" => items(rule).chain([rule]).any(|name| is_of_type(value, name)),
                "enum" => items(rule).any(|allowed| allowed == value),
                "required" => items(rule).all(|name| value.get(text(name)).is_some()),
                "minimum" => value.as_f64().is_none_or(|number| Some(number) >= rule.as_f64()),
                "maximum" => value.as_f64().is_none_or(|number| Some(number) <= rule.as_f64()),
                "oneOf" => {
                    items(rule).filter(|one| self.check(one, value, whole).is_ok()).count() == 1
                }
                "format" if rule == "date-time" => {
                    value.as_str().is_none_or(|at| at.parse::<jiff::Timestamp>().is_ok())
                }
                "minItems" => items(value).count() as u64 >= rule.as_u64().unwrap(),
                "allOf" | "items" | "properties" | "additionalProperties" => continue,
                "description" | "format" | "default" | "propertyNames" => continue,
                unknown => panic!("teach this test the keyword {unknown}"),
            };
            if !holds {
                return Err(format!("{value} breaks {keyword}: {rule}"));
            }
        }
        items(&schema["allOf"]).try_for_each(|part| self.check(part, value, false))?;
        items(value).try_for_each(|item| self.check(&schema["items"], item, true))?;
        let is_closed = whole && (schema["properties"].is_object() || schema["allOf"].is_array());
        fields(value).try_for_each(|(name, field)| {
            if is_closed && !self.describes(schema, name) {
                return Err(format!("the field {name} is not described"));
            }
            let rule = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            self.check(rule, field, true)
        })
    }

    fn finish(self) {
        let described = self.operations().map(|(.., operation)| text(&operation["operationId"]));
        let missed: Vec<_> = described.filter(|id| !self.called.contains(*id)).collect();
        assert!(missed.is_empty(), "add these operations to the tour: {missed:?}");
    }
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn is_of_type(value: &Value, name: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}
