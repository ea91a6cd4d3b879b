//! How many lines a minute may go into a log that others can flood.

use std::time::{Duration, Instant};

const LINES: u32 = 60;
const PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct LogBudget {
    period_began: Option<Instant>,
    asked: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Allowance {
    Granted,
    FirstRefusal,
    Refused,
}

impl LogBudget {
    pub fn ask(&mut self, now: Instant) -> Allowance {
        if self.period_began.is_none_or(|began| now - began >= PERIOD) {
            *self = Self { period_began: Some(now), asked: 0 };
        }
        self.asked = self.asked.saturating_add(1);
        match self.asked {
            ..=LINES => Allowance::Granted,
            asked if asked == LINES + 1 => Allowance::FirstRefusal,
            _ => Allowance::Refused,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_says_so_once_and_is_whole_again_a_minute_later() {
        let mut budget = LogBudget::default();
        let start = Instant::now();
        for now in [start, start + PERIOD] {
            assert!((0..LINES).all(|_| budget.ask(now) == Allowance::Granted));
            assert_eq!(budget.ask(now), Allowance::FirstRefusal);
            assert_eq!(budget.ask(now + PERIOD / 2), Allowance::Refused);
        }
    }
}
