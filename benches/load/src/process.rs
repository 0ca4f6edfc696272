//! A subject's process: started on its core, watched through `/proc`, and killed when dropped.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

const START_UP: Duration = Duration::from_secs(60);
/// The unit of times in `/proc`, which is fixed whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

pub struct Process {
    child: Child,
    /// The working directory. It is removed after the process has ended.
    pub scratch: Rc<TempDir>,
}

impl Process {
    pub fn command(cores: &[usize], program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("taskset");
        let cores: Vec<_> = cores.iter().map(usize::to_string).collect();
        command.args(["--cpu-list", &cores.join(",")]).arg(program);
        command
    }

    /// Output goes to real files, so that a subject pays for what it logs.
    pub fn spawn(command: &mut Command, scratch: Rc<TempDir>) -> Result<Self> {
        let child = command
            .current_dir(scratch.path())
            .stdin(Stdio::null())
            .stdout(File::create(scratch.path().join("stdout"))?)
            .stderr(File::create(scratch.path().join("stderr"))?)
            .spawn();
        let child = child.with_context(|| match command.get_program() {
            program if program == "taskset" => "cannot run taskset; install util-linux".into(),
            program => format!("cannot run {}", program.display()),
        })?;
        Ok(Self { child, scratch })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.scratch.path().join("stderr")).unwrap_or_default()
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("the process ended ({status}):\n{}", self.stderr()),
            None => Ok(()),
        }
    }

    pub async fn end(&mut self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        self.signal(signal)?;
        let start = Instant::now();
        while self.child.try_wait()?.is_none() {
            ensure!(start.elapsed() < START_UP, "it did not end in {START_UP:?}");
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }

    /// Polls until `probe` finds `what` it looks for.
    pub async fn wait_for<T>(
        &mut self,
        what: &str,
        probe: impl AsyncFn(&Self) -> Option<T>,
    ) -> Result<T> {
        let start = Instant::now();
        loop {
            if let Ok(Some(found)) = timeout(START_UP, probe(self)).await {
                return Ok(found);
            }
            self.ensure_running()?;
            ensure!(start.elapsed() < START_UP, "no {what} in {START_UP:?}:\n{}", self.stderr());
            sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Makes the peak start again from what is resident now.
    pub fn forget_peak(&self) -> Result<()> {
        fs::write(format!("/proc/{}/clear_refs", self.id()), "5").context("cannot reset VmHWM")
    }

    /// The time of the threads with this name, if there are any.
    pub fn thread_time(&self, name: &str) -> Result<Option<Duration>> {
        let (name, mut total) = (format!("({name})"), None);
        for task in fs::read_dir(format!("/proc/{}/task", self.id()))? {
            // A thread may end while they are listed.
            let stat = fs::read_to_string(task?.path().join("stat")).unwrap_or_default();
            if stat.contains(&name) {
                *total.get_or_insert_default() += time_in(&stat)?;
            }
        }
        Ok(total)
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id()))?.count())
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.memory("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> Result<u64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let status = read_proc(self.id(), "status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let kibibytes = line.context("the process has ended")?.trim_end_matches("kB").trim();
        Ok(kibibytes.parse::<u64>()? * 1024)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// User and system time of all of a process's threads. The kernel's own threads, such as the file
/// system's journal, are not in it.
pub fn cpu_time(id: u32) -> Result<Duration> {
    time_in(&read_proc(id, "stat")?)
}

fn time_in(stat: &str) -> Result<Duration> {
    // The program's name may hold spaces, so count the fields from its end.
    let (_, fields) = stat.rsplit_once(')').context("malformed process statistics")?;
    let user_and_system = fields.split_whitespace().skip(11).take(2);
    Ok(TICK * user_and_system.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

fn read_proc(id: u32, file: &str) -> Result<String> {
    let path = PathBuf::from(format!("/proc/{id}/{file}"));
    fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}
