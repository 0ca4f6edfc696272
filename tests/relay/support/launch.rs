//! Starting and stopping the binary.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Relay, Transcript, wait_for, wait_until};

pub const TOKEN: &str = "admin-token-of-the-tests-0123456789";

/// A working directory, and the command that runs the relay in it.
#[derive(Clone)]
pub struct Launch {
    home: Arc<TempDir>,
    /// A program that runs the relay, with its arguments. It must keep its process id for it.
    pub wrapper: Vec<&'static str>,
    pub args: Vec<&'static str>,
    pub env: BTreeMap<&'static str, OsString>,
}

impl Launch {
    /// `hookwal serve` and nothing else but a free port.
    pub fn bare() -> Self {
        // The system's temporary directory may be in memory, where a sync means nothing.
        let home = Arc::new(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let args = vec!["serve", "--listen", "127.0.0.1:0"];
        Self { home, wrapper: Vec::new(), args, env: BTreeMap::new() }
    }

    pub fn new(config: &str) -> Self {
        let launch = Self::bare().args(&["--config", "relay.toml", "--data-dir", "data"]);
        launch.configure(config);
        launch.env("HOOKWAL_TOKEN", TOKEN)
    }

    pub fn configure(&self, config: &str) {
        fs::write(self.path("relay.toml"), config).unwrap();
    }

    pub fn args(mut self, args: &[&'static str]) -> Self {
        self.args.extend(args);
        self
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.insert(name, value.into());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// The files of the log, oldest first.
    pub fn segments(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path("data")).unwrap().map(|entry| entry.unwrap().path());
        let mut segments: Vec<_> =
            files.filter(|f| f.extension() == Some("wal".as_ref())).collect();
        segments.sort();
        segments
    }

    /// Whether any file of the data directory holds the text.
    pub fn is_on_disk(&self, text: &str) -> bool {
        let files = fs::read_dir(self.path("data")).unwrap();
        let mut contents = files.filter_map(|file| fs::read(file.unwrap().path()).ok());
        contents.any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    }

    pub fn spawn(&self) -> Process {
        let words = [&self.wrapper[..], &[env!("CARGO_BIN_EXE_hookwal")], &self.args].concat();
        let mut child = Command::new(words[0])
            .args(&words[1..])
            .current_dir(self.home.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(&self.env)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("{}: {error}; scripts/test installs tools", words[0]));
        let stdout = Transcript::of(child.stdout.take().unwrap());
        let stderr = Transcript::of(child.stderr.take().unwrap());
        Process { child, stdout, stderr }
    }

    #[track_caller]
    pub fn start(&self) -> Relay {
        Relay::launch(self.clone())
    }

    /// Asserts that the relay refuses to start, and gives what it said.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let mut process = self.spawn();
        let status = process.exit();
        let said = process.stderr.text();
        assert!(matches!(status.code(), Some(1 | 2)), "{status}: {said}");
        said
    }
}

pub struct Process {
    child: Child,
    pub stdout: Transcript,
    pub stderr: Transcript,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the process to end, and for the last of its output.
    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        let status = wait_for(|| self.child.try_wait().unwrap().ok_or("it still runs".into()));
        wait_until("the output ends", || self.stdout.has_ended() && self.stderr.has_ended());
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let attempts = self.stdout.lines();
            let last = attempts[attempts.len().saturating_sub(10)..].join("\n");
            eprintln!("The relay said:\n{}\nIts last attempts:\n{last}", self.stderr.text());
        }
    }
}
