//! What a process or a stream has said so far.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

/// The lines of a stream, gathered as they come.
pub struct Transcript {
    lines: Arc<Mutex<Vec<String>>>,
    reader: JoinHandle<()>,
}

impl Transcript {
    pub fn of(stream: impl Read + Send + 'static) -> Self {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let sink = lines.clone();
        let reader = thread::spawn(move || {
            for line in BufReader::new(stream).lines().map_while(Result::ok) {
                sink.lock().push(line);
            }
        });
        Self { lines, reader }
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.lock().clone()
    }

    pub fn text(&self) -> String {
        self.lines.lock().join("\n")
    }

    pub fn has_ended(&self) -> bool {
        self.reader.is_finished()
    }
}

/// Waits for `words`, and gives the address that follows them.
#[track_caller]
pub fn address_after(said: &Transcript, words: &str) -> std::net::SocketAddr {
    super::wait_for(|| {
        let (has_ended, said) = (said.has_ended(), said.text());
        assert!(!has_ended || said.contains(words), "it did not start: {said}");
        let (_, rest) = said.split_once(words).ok_or(said.clone())?;
        let address = rest.split(|c| !matches!(c, '0'..='9' | '.' | ':')).next().unwrap();
        address.parse().map_err(|_| said.clone())
    })
}
