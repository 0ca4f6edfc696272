//! Calls that read and change a relay's history.

use super::*;

pub const NO_HISTORY: &str = "[storage]\nsegment_size = '4KiB'\nretention = '1ms'\n";

pub fn ids(items: &[Value]) -> Vec<&str> {
    items.iter().map(|item| text(&item["id"])).collect()
}

pub fn message_path(receipt: &Value) -> String {
    format!("/messages/{}", text(&receipt["id"]))
}

/// The path of a receipt's first delivery.
pub fn delivery_path(receipt: &Value) -> String {
    format!("/deliveries/{}", text(&receipt["deliveries"][0]["id"]))
}

impl Response {
    pub fn next_page(&self) -> Option<String> {
        let link = self.header("link")?.strip_prefix('<').unwrap();
        Some(link.strip_suffix(">; rel=\"next\"").unwrap().to_owned())
    }
}

impl Relay {
    /// Every page of a list.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut next) = (Vec::new(), Some(path.to_owned()));
        while let Some(path) = next {
            let page = self.admin("GET", &path).send().expect(200);
            items.extend_from_slice(page.json().as_array().unwrap());
            next = page.next_page();
        }
        items
    }

    #[track_caller]
    pub fn post(&self, path: &str, status: u16) -> Value {
        self.admin("POST", path).send().expect(status).json()
    }

    /// Makes a job, and gives its path.
    #[track_caller]
    pub fn job(&self, request: Value) -> String {
        let job = self.admin("POST", "/jobs").json(request).send().expect(202);
        job.header("location").unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_at(&self, path: &str, expected: Value) -> Value {
        wait_for_fields(expected, || self.get(path))
    }

    /// With `NO_HISTORY`, sends filler until every segment that exists now is gone.
    pub fn turn_log_over(&self) {
        let newest = self.launch.segments().pop().unwrap();
        wait_until("the segments are released", || {
            self.accept(json!({"type": "nobody.subscribes", "body": "x".repeat(5000)}));
            !newest.exists()
        });
    }
}

impl Launch {
    pub fn delete_index(&self) {
        std::fs::remove_file(self.path("data/history.sqlite")).unwrap();
    }
}
