//! Scratch clusters of Debian's PostgreSQL, on loopback. The benchmark uses them too.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use tokio::net::TcpSocket;

/// Random, so that the machine's other users cannot get in.
pub static PASSWORD: LazyLock<String> =
    LazyLock::new(|| (0..24).map(|_| fastrand::alphanumeric()).collect());

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
const START_UP: Duration = Duration::from_secs(60);

pub struct Cluster {
    home: TempDir,
    /// Bound but not listening, so that nothing else takes the port while the server is down.
    reservation: TcpSocket,
    server: Option<Child>,
}

impl Cluster {
    /// A running server, with the default settings.
    pub fn create() -> Self {
        let mut cluster = Self::empty();
        cluster.write("password", &PASSWORD);
        // SCRAM takes an unoptimised client long, so only the test of TLS asks for it.
        let access = ["--username=hookwal", "--auth=password", "--pwfile=password"];
        run(cluster.command("initdb").args(access).args(["--no-sync", "--no-locale", "-EUTF8"]));
        cluster.start();
        cluster
    }

    fn empty() -> Self {
        // Unlike the build's folder anyone can reach this one, and unlike /tmp it is on a disk.
        let home = TempDir::with_prefix_in("hookwal-postgres-", "/var/tmp").unwrap();
        make_private(home.path());
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { home, reservation, server: None }
    }

    /// Returns once each commit here waits for the new standby.
    pub fn synchronous_standby(&self) -> Self {
        let mut standby = Self::empty();
        let options = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
        run(standby.command("pg_basebackup").args(options).args(["-d", &self.url("postgres")]));
        standby.start();
        self.sql("postgres", "ALTER SYSTEM SET synchronous_standby_names = '*'");
        self.sql("postgres", "SELECT pg_reload_conf()");
        let state = || self.sql("postgres", "SELECT sync_state FROM pg_stat_replication");
        self.wait_until(|| state() == "sync");
        standby
    }

    pub fn start(&mut self) {
        let port = self.reservation.local_addr().unwrap().port().to_string();
        let mut command = self.command("postgres");
        command.args(["-h", "127.0.0.1", "-p", &port, "-k", ""]);
        command.stdout(Stdio::null()).stderr(File::create(self.home.path().join("log")).unwrap());
        self.server = Some(command.spawn().unwrap());
        let mut probe = self.command("pg_isready");
        probe.args(["--quiet", "-d", &self.url("postgres")]);
        self.wait_until(|| probe.status().unwrap().success());
    }

    /// Ends the server with no checkpoint, so that its next start is a recovery.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    pub fn host(&self) -> String {
        self.reservation.local_addr().unwrap().to_string()
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgresql://hookwal:{}@{}/{database}", *PASSWORD, self.host())
    }

    /// The rows, one a line.
    #[track_caller]
    pub fn sql(&self, database: &str, statement: &str) -> String {
        run(self.command("psql").args(["-XAt", "-d", &self.url(database), "-c", statement]))
    }

    /// Writes a file for the server, whose own are under `data/`.
    pub fn write(&self, name: &str, content: &str) {
        let path = self.home.path().join(name);
        fs::write(&path, content).unwrap();
        make_private(&path);
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().join(program));
        command.current_dir(self.home.path()).env_clear().env("PGDATA", "data");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn wait_until(&self, mut holds: impl FnMut() -> bool) {
        let (start, log) = (Instant::now(), || fs::read_to_string(self.home.path().join("log")));
        while !holds() {
            assert!(start.elapsed() < START_UP, "PostgreSQL said:\n{}", log().unwrap());
            sleep(Duration::from_millis(30));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}

fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    let newest = folders.filter(|folder| folder.join("initdb").exists()).max();
    newest.expect("PostgreSQL is missing; scripts/test installs it")
}

fn make_private(path: &Path) {
    let mode = if path.is_dir() { 0o700 } else { 0o600 };
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
