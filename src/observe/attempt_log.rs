//! One line on standard output for each attempt. A thread of its own writes them, and a reader
//! that has stalled costs lines, never deliveries.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use metrics::Counter;
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use crate::config::AttemptLog;
use crate::model::{Cause, DeliveryId, Outcome};

const MAX_BUFFERED: usize = 8 << 20;
/// Lines gather this long, so that a busy relay writes many at once.
const GATHER: Duration = Duration::from_millis(10);

pub struct AttemptLine<'a> {
    pub delivery: DeliveryId,
    pub destination: &'a str,
    pub attempt: u16,
    pub scheduled_at: Timestamp,
    pub outcome: Outcome,
    pub cause: Cause,
    pub detail: Option<&'a str>,
    pub duration: Duration,
    pub circuit: &'static str,
    pub correlation_id: Option<&'a str>,
}

pub struct AttemptLogger {
    level: AttemptLog,
    for_people: bool,
    dropped: Counter,
    output: Arc<Output>,
}

#[derive(Default)]
struct Output {
    lines: Mutex<Vec<u8>>,
    wake: Condvar,
    /// The lines being written. Its lock keeps two writers in order.
    writing: Mutex<Vec<u8>>,
}

impl AttemptLogger {
    pub fn start(level: AttemptLog, dropped: Counter) -> std::io::Result<Self> {
        let output = Arc::new(Output::default());
        let shared = output.clone();
        std::thread::Builder::new().name("attempt-log".into()).spawn(move || {
            loop {
                shared.wake.wait_while(&mut shared.lines.lock(), |lines| lines.is_empty());
                std::thread::sleep(GATHER);
                shared.write();
            }
        })?;
        Ok(Self { level, for_people: std::io::stdout().is_terminal(), dropped, output })
    }

    pub fn log(&self, line: &AttemptLine<'_>) {
        match self.level {
            AttemptLog::None => return,
            AttemptLog::Failures if line.outcome == Outcome::Delivered => return,
            _ => {}
        }
        let mut lines = self.output.lines.lock();
        if lines.len() > MAX_BUFFERED {
            return self.dropped.increment(1);
        }
        if lines.is_empty() {
            self.output.wake.notify_one();
        }
        match self.for_people {
            true => line.write_text(&mut lines),
            false => line.write_json(&mut lines),
        }
        lines.push(b'\n');
    }

    /// Writes what is left, but does not wait long for a stalled reader.
    pub async fn flush(&self) {
        let output = self.output.clone();
        let written = tokio::task::spawn_blocking(move || output.write());
        let _ = tokio::time::timeout(Duration::from_secs(1), written).await;
    }
}

impl Output {
    fn write(&self) {
        let mut writing = self.writing.lock();
        std::mem::swap(&mut *writing, &mut *self.lines.lock());
        // A closed pipe or a full disk under the output is no reason to stop delivering.
        let _ = std::io::stdout().write_all(&writing);
        writing.clear();
    }
}

impl AttemptLine<'_> {
    fn reason(&self) -> String {
        match self.detail {
            Some(detail) => format!("{} ({detail})", self.cause),
            None => self.cause.to_string(),
        }
    }

    fn write_text(&self, out: &mut Vec<u8>) {
        let Self { delivery, destination, attempt, .. } = self;
        let (outcome, millis) = (self.outcome.name(), self.duration.as_millis());
        let reason = self.reason();
        let text =
            format!("{outcome:9} {destination} #{attempt}: {reason}, {millis} ms  {delivery}");
        out.extend_from_slice(text.as_bytes());
    }

    fn write_json(&self, out: &mut Vec<u8>) {
        #[derive(Serialize)]
        struct Json<'a> {
            delivery_id: &'a str,
            message_id: &'a str,
            destination: &'a str,
            attempt: u16,
            scheduled_at: Timestamp,
            outcome: Outcome,
            status: Option<u16>,
            reason: Option<String>,
            duration_ms: u64,
            circuit: &'a str,
            correlation_id: &'a str,
        }
        let (delivery_id, message_id) = (self.delivery.text(), self.delivery.message.text());
        let json = Json {
            delivery_id: delivery_id.as_str(),
            message_id: message_id.as_str(),
            destination: self.destination,
            attempt: self.attempt,
            scheduled_at: self.scheduled_at,
            outcome: self.outcome,
            status: self.cause.status(),
            reason: (self.outcome != Outcome::Delivered).then(|| self.reason()),
            duration_ms: self.duration.as_millis() as u64,
            circuit: self.circuit,
            correlation_id: self.correlation_id.unwrap_or(message_id.as_str()),
        };
        serde_json::to_writer(out, &json).expect("writing to memory works");
    }
}
