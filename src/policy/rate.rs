use std::time::Duration;

/// So many in so long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub count: u32,
    pub period: Duration,
}

impl Rate {
    pub fn a_second(self) -> f64 {
        f64::from(self.count) / self.period.as_secs_f64()
    }
}
