//! Whether the sandbox is sealed, whatever the order in which seals and their liftings arrive.

use std::sync::{Arc, Weak};

use bridge_wire::error::{ErrorBody, ErrorCode};

#[derive(Default)]
pub struct Gate {
    /// Every seal with a lower number has been lifted, or replaced by a later one.
    lowest: u64,
    /// The number of the latest seal that was completed.
    sealed: Option<u64>,
    /// The seals that are waiting for commands to end. Each lasts as long as its request does.
    attempts: Vec<Weak<u64>>,
}

/// Keeps the gate shut until it is completed or dropped.
pub struct Attempt(Arc<u64>);

impl Gate {
    /// None if this very seal is in place already.
    pub fn begin(&mut self, number: u64) -> Result<Option<Attempt>, ErrorBody> {
        self.check_number(number)?;
        self.lowest = number;
        if self.is_sealed() {
            return Ok(None);
        }
        let attempt = Arc::new(number);
        self.attempts.retain(|attempt| attempt.strong_count() > 0);
        self.attempts.push(Arc::downgrade(&attempt));
        Ok(Some(Attempt(attempt)))
    }

    /// Seals the sandbox if the seal has not been lifted meanwhile, and `write` succeeds.
    pub fn complete(
        &mut self,
        Attempt(number): Attempt,
        write: impl FnOnce() -> Result<(), ErrorBody>,
    ) -> Result<(), ErrorBody> {
        self.check_number(*number)?;
        if !self.is_sealed() {
            write()?;
            self.sealed = Some(*number);
        }
        Ok(())
    }

    pub fn lift(&mut self, number: u64) {
        self.lowest = self.lowest.max(number.saturating_add(1));
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed.is_some_and(|number| number >= self.lowest)
    }

    /// Refuses whatever could change the files after they have been saved.
    pub fn check_open(&self) -> Result<(), ErrorBody> {
        let mut attempts = self.attempts.iter().filter_map(Weak::upgrade);
        if self.is_sealed() || attempts.any(|number| *number >= self.lowest) {
            return Err(ErrorBody::new(ErrorCode::Unavailable, "the sandbox is going to sleep"));
        }
        Ok(())
    }

    fn check_number(&self, number: u64) -> Result<(), ErrorBody> {
        match number >= self.lowest {
            true => Ok(()),
            false => Err(ErrorBody::invalid(format!("seal {number} has been lifted"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_any_order_a_seal_holds_from_its_success_until_it_is_lifted_or_replaced() {
        for seed in 0..2_000 {
            let mut gate = Gate::default();
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut waiting = Vec::new();
            let mut succeeded = Vec::new();
            let mut over = Vec::new();
            for _ in 0..20 {
                let number = rng.u64(..6);
                match rng.u8(..4) {
                    0 => {
                        gate.lift(number);
                        over.extend(0..=number);
                    }
                    1 | 2 => {
                        let begun = gate.begin(number);
                        assert_eq!(begun.is_err(), over.contains(&number), "seed {seed}");
                        waiting.extend(begun.ok().flatten().map(|attempt| (number, attempt)));
                        over.extend(0..number);
                    }
                    _ if waiting.is_empty() => {}
                    _ => {
                        let (number, attempt) = waiting.swap_remove(rng.usize(..waiting.len()));
                        let write = || rng.bool().then_some(()).ok_or(ErrorBody::invalid("full"));
                        succeeded.extend(gate.complete(attempt, write).ok().map(|()| number));
                    }
                }
                let holds = succeeded.iter().any(|number| !over.contains(number));
                let waits = waiting.iter().any(|(number, _)| !over.contains(number));
                assert_eq!(gate.is_sealed(), holds, "seed {seed}");
                assert_eq!(gate.check_open().is_err(), holds || waits, "seed {seed}");
            }
        }
    }
}
