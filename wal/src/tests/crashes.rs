//! Random work and random faults, checked against a list of what the log has promised.

use fastrand::Rng;

use super::*;

#[derive(PartialEq)]
enum Erasure {
    None,
    Begun,
    Done,
}

struct Promised {
    place: (Mark, BlobRef),
    payload: Vec<u8>,
    erasure: Erasure,
}

struct World {
    disk: SimDisk,
    rng: Rng,
    promised: Vec<Promised>,
    /// The payload of an append that ended in doubt: it may turn up after the last promised batch.
    in_doubt: Option<Vec<u8>>,
    may_be_released: u32,
}

type Verdict = Result<(), String>;

fn ensure(holds: bool, fault: &str) -> Verdict {
    holds.then_some(()).ok_or_else(|| fault.into())
}

impl World {
    fn run(disk: SimDisk, seed: u64) -> Verdict {
        let rng = Rng::with_seed(seed);
        let mut world = Self { disk, rng, promised: vec![], in_doubt: None, may_be_released: 0 };
        for _ in 0..25 {
            world.live_once()?;
            if world.rng.bool() { world.disk.lose_power() } else { world.disk.restart_process() }
        }
        Ok(())
    }

    fn live_once(&mut self) -> Verdict {
        self.plan_fault();
        let mut opened = match begin(&self.disk).and_then(replay) {
            Ok(opened) => opened,
            Err(Error::Io { .. }) => return Ok(()),
            Err(Error::Full) if self.promised.is_empty() => return Ok(()),
            Err(error) => return Err(error.to_string()),
        };
        self.disk.crash_after(u64::MAX);
        self.check(&opened)?;
        self.plan_fault();
        for _ in 0..self.rng.usize(..20) {
            match self.work(&mut opened) {
                Ok(()) | Err(Error::Full) => {}
                Err(Error::Io { .. }) => break,
                Err(error) => return Err(error.to_string()),
            }
        }
        Ok(())
    }

    fn plan_fault(&mut self) {
        self.disk.set_capacity(u64::MAX);
        match self.rng.usize(..6) {
            0..3 => self.disk.crash_after(self.rng.u64(..40)),
            3 => self.disk.fail_sync_after(self.rng.u64(..8)),
            _ => {}
        }
        if self.rng.usize(..4) == 0 {
            self.disk.set_capacity(self.disk.used() + self.rng.u64(..4000));
        }
    }

    fn work(&mut self, Opened { writer, log, .. }: &mut Opened) -> Result<()> {
        match self.rng.usize(..10) {
            0 => {
                let through = writer.last().segment.saturating_sub(self.rng.u32(..3));
                self.may_be_released = self.may_be_released.max(through);
                log.release_through(through)?;
            }
            1 if !self.promised.is_empty() => {
                let back = self.rng.usize(..self.promised.len().min(3));
                let chosen = self.promised.iter_mut().nth_back(back).unwrap();
                if chosen.erasure == Erasure::None {
                    chosen.erasure = Erasure::Begun;
                }
                log.erase_blobs(&[(chosen.place.1, SEED)])?;
                chosen.erasure = Erasure::Done;
            }
            2 => drop(writer.append(&Batch::default())?),
            _ => {
                let longest = [1, 200, 2000, 6000][self.rng.usize(..4)];
                let mut payload = vec![0; self.rng.usize(..longest)];
                self.rng.fill(&mut payload);
                let (mark, mut blobs) =
                    writer.append(&batch_of(&payload)).inspect_err(|error| {
                        self.in_doubt = (!matches!(error, Error::Full)).then(|| payload.clone());
                    })?;
                let place = (mark, blobs.next(payload.len() as u32));
                self.promised.push(Promised { place, payload, erasure: Erasure::None });
            }
        }
        Ok(())
    }

    fn check(&mut self, Opened { log, replayed, .. }: &Opened) -> Verdict {
        let oldest = log.segments()[0].number;
        ensure(oldest <= self.may_be_released + 1, "an unreleased segment is gone")?;
        self.promised.retain(|promised| promised.place.0.segment >= oldest);
        // A batch in doubt that a finished recovery has replayed is promised from then on.
        if let (Some(payload), Some(&place)) =
            (self.in_doubt.take(), replayed.get(self.promised.len()))
        {
            self.promised.push(Promised { place, payload, erasure: Erasure::None });
        }
        let places = self.promised.iter().map(|promised| &promised.place);
        ensure(places.eq(replayed), "replay differs from what was promised")?;
        for Promised { place, payload, erasure } in &self.promised {
            let right = match log.read_blob(place.1, SEED) {
                Ok(bytes) => bytes == *payload && *erasure != Erasure::Done,
                Err(Error::Erased) => *erasure != Erasure::None,
                Err(_) => false,
            };
            ensure(right, "a blob differs from what was promised")?;
        }
        Ok(())
    }
}

/// Set `WAL_SEEDS` for a longer run.
#[test]
fn no_crash_or_fault_loses_or_alters_a_synced_batch() {
    let seeds = std::env::var("WAL_SEEDS").map_or(300, |count| count.parse().unwrap());
    for seed in 0..seeds {
        assert_eq!(World::run(SimDisk::new(seed), seed), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_model_notices_a_disk_that_does_not_sync() {
    let disk = SimDisk::new(0);
    disk.ignore_syncs(true);
    assert!(World::run(disk, 0).is_err());
}

#[test]
fn the_newest_segment_is_missed_even_after_a_crash_in_its_roll() {
    for step in 0..10 {
        let (disk, mut opened, _) = filled(3, 1000);
        disk.crash_after(step);
        let _ = opened.writer.append(&batch_of(&[0; 1000]));
        disk.lose_power();
        let (mark, _) = put(&mut open(&disk).writer, &[0; 1000]);
        disk.remove(&Segment::file_name(mark.segment)).unwrap();
        assert!(matches!(refusal(&disk), Error::Missing { .. }), "step {step}");
    }
}
