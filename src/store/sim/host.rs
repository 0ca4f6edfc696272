//! The janitor's view of a process. Other threads run before, during and after each of its calls.

use bytes::Bytes;
use tokio::sync::oneshot;

use super::process::{Mail, Process};
use crate::model::{Record, Time};
use crate::store::committer::Reply;
use crate::store::{Error, Host, Progress, Refusal, Snapshot, Task};

impl Process<'_> {
    fn meanwhile(&mut self) {
        for _ in 0..self.world.rng.u8(..8) {
            self.step();
        }
    }

    fn request(&mut self, task: impl FnOnce(Reply) -> Task) -> Result<(), Error> {
        self.meanwhile();
        let (reply, mut answer) = oneshot::channel();
        self.tasks.push_back(task(reply));
        while self.is_alive() {
            self.step();
            if let Ok(result) = answer.try_recv() {
                self.meanwhile();
                return Ok(result.map(drop)?);
            }
        }
        Err(Refusal::Stopping.into())
    }
}

impl Host for Process<'_> {
    fn now(&self) -> Time {
        self.world.now
    }

    fn progress(&self) -> Progress {
        self.state.progress()
    }

    fn snapshot(&mut self) -> Snapshot {
        self.meanwhile();
        let (state, asked) = (self.state.clone(), self.actors.len());
        self.actors.values_mut().for_each(|actor| actor.mailbox.push_back(Mail::Survey));
        while self.surveyed.len() < asked {
            self.step();
        }
        Snapshot { state, lanes: std::mem::take(&mut self.surveyed) }
    }

    fn append(&mut self, records: Vec<(Record, Bytes)>) -> Result<(), Error> {
        self.request(|reply| Task::Append(records, reply))?;
        self.read_all_mail();
        Ok(())
    }

    fn roll(&mut self) -> Result<(), Error> {
        self.request(Task::Roll)
    }
}
