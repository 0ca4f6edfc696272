//! Prometheus metrics. The hot path holds handles, and every label comes from a bounded set.

use std::collections::BTreeSet;

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};
use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::model::{DestinationId, Outcome};

/// Destinations past this many share the label `(other)`.
const MAX_DESTINATION_LABELS: usize = 200;
/// The two shared labels cannot be names, which hold no brackets.
const URLS: SmolStr = SmolStr::new_static("(url)");
const OTHERS: SmolStr = SmolStr::new_static("(other)");
const SECONDS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0,
    3600.0,
];
const RECORDS: &[f64] = &[1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0];
const METADATA: Metadata<'static> = Metadata::new("hookwal", Level::INFO, None);

pub struct Metrics {
    recorder: PrometheusRecorder,
    labelled: Mutex<BTreeSet<SmolStr>>,
    pub answer_seconds: Histogram,
    pub delivery_seconds: Histogram,
    pub sync_seconds: Histogram,
    pub batch_records: Histogram,
}

/// One destination's attempts, by outcome.
pub struct AttemptCounters([Counter; 3]);

impl AttemptCounters {
    pub fn count(&self, outcome: Outcome) {
        self.0[outcome as usize].increment(1);
    }
}

type Labels<'a> = &'a [(&'static str, &'a str)];

fn key(name: &'static str, labels: Labels<'_>) -> Key {
    let labels = labels.iter().map(|&(name, value)| Label::new(name, value.to_owned()));
    Key::from_parts(name, labels.collect::<Vec<_>>())
}

impl Default for Metrics {
    fn default() -> Self {
        let recorder = PrometheusBuilder::new()
            .set_buckets(SECONDS)
            .and_then(|all| all.set_buckets_for_metric(Matcher::Suffix("_records".into()), RECORDS))
            .expect("the buckets are not empty")
            .build_recorder();
        let histogram = |name: &'static str, help: &'static str| {
            recorder.describe_histogram(name.into(), None, help.into());
            recorder.register_histogram(&key(name, &[]), &METADATA)
        };
        Self {
            answer_seconds: histogram(
                "hookwal_answer_seconds",
                "Time from a request's headers to the answer that its message is stored.",
            ),
            delivery_seconds: histogram(
                "hookwal_delivery_seconds",
                "Time from when a delivery first could be sent until the receiver took it.",
            ),
            sync_seconds: histogram("hookwal_sync_seconds", "Time to write and sync one batch."),
            batch_records: histogram("hookwal_batch_records", "Records in one batch of the log."),
            labelled: Mutex::default(),
            recorder,
        }
    }
}

impl Metrics {
    pub fn counter(&self, name: &'static str, help: &'static str, labels: Labels<'_>) -> Counter {
        self.recorder.describe_counter(name.into(), None, help.into());
        self.recorder.register_counter(&key(name, labels), &METADATA)
    }

    pub fn gauge(&self, name: &'static str, help: &'static str, labels: Labels<'_>) -> Gauge {
        self.recorder.describe_gauge(name.into(), None, help.into());
        self.recorder.register_gauge(&key(name, labels), &METADATA)
    }

    pub fn destination_label(&self, id: DestinationId, name: &SmolStr) -> SmolStr {
        if id.is_url() {
            return URLS;
        }
        let mut labelled = self.labelled.lock();
        if labelled.len() < MAX_DESTINATION_LABELS {
            labelled.insert(name.clone());
        }
        if labelled.contains(name) { name.clone() } else { OTHERS }
    }

    pub fn destination_labels(&self) -> Vec<SmolStr> {
        let labelled = self.labelled.lock();
        let others = (labelled.len() == MAX_DESTINATION_LABELS).then_some(OTHERS);
        labelled.iter().cloned().chain([URLS]).chain(others).collect()
    }

    pub fn attempts(&self, destination_label: &str) -> AttemptCounters {
        AttemptCounters(Outcome::ALL.map(|outcome| {
            let labels = [("destination", destination_label), ("outcome", outcome.name())];
            self.counter("hookwal_attempts_total", "Attempts, by outcome.", &labels)
        }))
    }

    pub fn refusals(&self, cause: &'static str) -> Counter {
        let help = "Requests to an entrance that were refused, by the error's code.";
        self.counter("hookwal_refusals_total", help, &[("cause", cause)])
    }

    /// Folds samples into their buckets. Without it they pile up between scrapes.
    pub fn upkeep(&self) {
        self.recorder.handle().run_upkeep();
    }

    pub fn render(&self) -> String {
        self.recorder.handle().render()
    }
}
