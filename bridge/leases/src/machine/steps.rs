//! Taking steps from a runner, one at a time. Code in the sandbox can forge all that it offers.
//!
//! A step is appended to its chain's logs, then recorded, and only then acknowledged. A machine that
//! starts again between those is offered the same step, and writes it over what had arrived.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::{
    Account, Chain, Collect, Collected, Flush, Flushed, Log, MOST_STEPS_A_CHAIN, Offer, Position,
    Step, without_values,
};
use serde_json::json;

use super::{Halt, Incoming, Machine, Progress, Sandbox, finished};
use crate::effects::{Source, Task};
use crate::endpoint::Endpoint;
use crate::record::{Record, State};
use crate::tasks::Work;

const MOST_COMMAND_CHARACTERS: usize = 500;
const MOST_PATH_CHARACTERS: usize = 200;
/// How many paths, and how many hosts, a step names.
const MOST_NAMED: usize = 20;
/// The pause after an answer with no step, and after a failure.
const PAUSE_MS: u64 = 1_000;
const RETRY_MS: u64 = 5_000;
/// How long a sleep or an end waits for the steps that have been made.
const FLUSH_MS: u64 = 30_000;
/// How long before a hard end a step is asked for that looks at every file, and then a quick one.
const LAST_STEPS_MS: [u64; 2] = [5_000, 500];

impl Machine {
    /// Whether a runner is there that has been told to make steps.
    pub(super) fn is_recording(&self) -> bool {
        let is_up = |lease: &Record| {
            lease.has_history && lease.state == State::Running && lease.sleep.files().is_none()
        };
        matches!(self.sandbox, Sandbox::Running { .. })
            && self.ledger.open_lease().is_some_and(is_up)
    }

    pub(super) fn tend_steps(&mut self) {
        if self.is_recording()
            && self.incoming.is_none()
            && !self.tasks.is_resting(Work::Collecting)
        {
            _ = self.collect();
        }
        if let Some(incoming) = self.incoming.clone() {
            _ = self.store(&incoming);
        }
        match self.last_steps_at().filter(|at| *at <= self.now).count() {
            0 => self.tasks.forget(Work::Flushing),
            due => _ = self.flush_steps(Work::Flushing, due == 1),
        }
    }

    /// When to ask for the last steps before an end that waits for nothing.
    pub(super) fn last_steps_at(&self) -> impl Iterator<Item = u64> + use<> {
        let lease = self.ledger.open_lease().filter(|_| self.is_recording());
        let end = lease.and_then(|lease| lease.hard_deadline(self.policy.start_limit_ms));
        end.into_iter().flat_map(|end| LAST_STEPS_MS.map(|ms| end.at.saturating_sub(ms)))
    }

    /// Waits until the history has the workspace as it is now, or else gives the reason that it hasn't.
    pub(super) fn flush_steps(&mut self, work: Work, is_last: bool) -> Progress<Option<String>> {
        if !self.is_recording() {
            return Ok(None);
        }
        let Flushed { waiting, trouble } =
            match finished(self.ask_runner(work, Endpoint::FLUSH, &Flush { is_last }))? {
                Ok(flushed) => flushed,
                Err(error) => return Ok(Some(error.message)),
            };
        let history = &self.ledger.history;
        let is_stored = |waiting: &Position| {
            history.position.as_ref().is_some_and(|stored| stored.has_reached(waiting))
        };
        if waiting.as_ref().is_none_or(is_stored) {
            return Ok(trouble.map(|it| shortened(&it)));
        }
        if let Some(cause) =
            history.not_stored.clone().or(self.save_error.clone().map(|it| it.message))
        {
            return Ok(Some(cause));
        }
        self.run(work, Task::Pause { ms: FLUSH_MS })?;
        Ok(Some("its last steps have yet to arrive".into()))
    }

    fn collect(&mut self) -> Progress<()> {
        let work = Work::Collecting;
        self.record_before(work)?;
        let stored = self.ledger.history.position.clone();
        let asked = self.ask_runner(work, Endpoint::COLLECT, &Collect { stored });
        let ms = match finished(asked)? {
            Ok(Collected { offer, trouble }) => {
                self.note_trouble(trouble.map(|it| shortened(&it)));
                match offer.map(|offer| finished(self.admit(offer))).transpose()? {
                    Some(Ok(())) => return Ok(()),
                    Some(Err(error)) => self.note_failure(&error),
                    None => PAUSE_MS,
                }
            }
            // A sandbox that started from old files may have their runner.
            Err(error) if error.error == ErrorCode::Unsupported => {
                self.note_trouble(Some("its runner is from a release that keeps none".into()));
                self.tasks.rest(work);
                return Ok(());
            }
            Err(_) => PAUSE_MS,
        };
        self.run(work, Task::Pause { ms })?;
        self.tasks.forget(work);
        self.collect()
    }

    fn note_trouble(&mut self, trouble: Option<String>) {
        let before = std::mem::replace(&mut self.ledger.history.not_made, trouble.clone());
        match trouble {
            Some(cause) if before.is_none() => self.warn_not_covered(&cause),
            None if before.is_some() => {
                self.info("history_resumed", "its history covers its workspace again".into());
            }
            _ => {}
        }
    }

    /// Gives the pause before the next try.
    fn note_failure(&mut self, error: &ErrorBody) -> u64 {
        let cause = shortened(&format!("a step could not be stored: {}", error.message));
        if self.ledger.history.not_stored.replace(cause.clone()).is_none() {
            self.warn_not_covered(&cause);
        }
        RETRY_MS
    }

    fn warn_not_covered(&mut self, cause: &str) {
        self.warn("not_covered", format!("its workspace is not covered by its history: {cause}"));
    }

    /// Decides where an offered step goes, if it is within bounds.
    fn admit(&mut self, offer: Offer) -> Progress<()> {
        _ = finished(self.enforce_and_count(Work::Collecting))?;
        let lease = self.lease()?.clone();
        let history = &self.ledger.history;
        let id = history.last_step + 1;
        let refuse =
            |why: &str| Halt::from(ErrorBody::invalid(format!("its runner offered {why}")));
        let chain = match history.chains.last().filter(|_| offer.follows.is_some()) {
            Some(last) if offer.follows == history.position => last.clone(),
            None if offer.follows.is_none() => Chain {
                id,
                generation: lease.generation.clone(),
                steps: 0,
                lengths: [0; 3],
                kept_until: None,
            },
            _ => return Err(refuse("one that follows no step")),
        };
        let listing_end = chain.length(Log::Listings).saturating_add(offer.listing_bytes);
        let content_end = chain.length(Log::Contents).saturating_add(offer.content_bytes);
        if listing_end.saturating_add(content_end) > lease.limits.max_history_bytes
            || chain.steps >= MOST_STEPS_A_CHAIN
            || Some(&offer.position.boot) != lease.boot.id.as_ref()
        {
            return Err(refuse("one that is out of bounds"));
        }
        let asked = lease.network.as_ref().map_or(&[][..], |report| &report.asked);
        let is_new = |index: usize, count| count > history.reached.get(index).copied().unwrap_or(0);
        let reached = asked.iter().enumerate().filter(|(index, it)| is_new(*index, it.allowed));
        let hosts = reached.map(|(_, it)| match it.port {
            80 | 443 => it.host.clone(),
            port => format!("{}:{port}", it.host),
        });
        let step = Step {
            id,
            at: self.now.saturating_sub(offer.age_ms).max(lease.created_at),
            generation: lease.generation.clone(),
            remote_cwd: lease.terms.remote_cwd.clone(),
            is_first: !history.has_begun,
            account: self.bounded(offer.account),
            hosts: hosts.take(MOST_NAMED).collect(),
            bytes: offer.listing_bytes + offer.content_bytes,
            chain: chain.id,
            listing_end,
            content_end,
        };
        let reached = asked.iter().map(|it| it.allowed).collect();
        self.incoming = Some(Box::new(Incoming { step, chain, position: offer.position, reached }));
        self.tasks.forget(Work::Collecting);
        Ok(())
    }

    /// What is kept of a runner's words. It has no value of the lease's variables or secrets.
    fn bounded(&self, account: Account) -> Account {
        let secrets = self.vault.secrets.iter().map(|secret| (&secret.name, &secret.value));
        let hidden = |text: &str| without_values(text, secrets.clone().chain(&self.vault.env));
        let paths = account.paths.iter().take(MOST_NAMED);
        let mut exit = account.exit;
        exit.iter_mut().flat_map(|it| &mut it.signal).for_each(|it| *it = format!("{it:.20}"));
        Account {
            command: account.command.map(|it| format!("{:.MOST_COMMAND_CHARACTERS$}", hidden(&it))),
            paths: paths.map(|path| format!("{path:.MOST_PATH_CHARACTERS$}")).collect(),
            exit,
            ..account
        }
    }

    fn store(&mut self, incoming: &Incoming) -> Progress<()> {
        match finished(self.append(incoming))? {
            Ok(chain) => self.commit(incoming, chain),
            Err(error) => {
                let ms = self.note_failure(&error);
                self.run(Work::Storing, Task::Pause { ms })?;
                self.ledger.history.has_strays = true;
            }
        }
        self.incoming = None;
        self.tasks.forget(Work::Storing);
        self.changed = true;
        Ok(())
    }

    /// Gives the chain as it is with the step.
    fn append(&mut self, Incoming { step, chain, position, .. }: &Incoming) -> Progress<Chain> {
        self.changed |= !std::mem::replace(&mut self.ledger.history.has_logs, true);
        if !self.tasks.is_under_way(Work::Storing) {
            self.pruned()?;
            self.recorded()?;
        }
        let line = format!("{}\n", json!(step));
        let lengths =
            [chain.length(Log::Steps) + line.len() as u64, step.listing_end, step.content_end];
        let outcomes = Log::ALL.map(|log| {
            let at = chain.length(log);
            let source = match log {
                Log::Steps => Source::Text { text: line.clone() },
                _ => Source::Runner {
                    path: format!("/history/{}/{}", position.number, log.name()),
                    boot_id: position.boot.clone(),
                    bytes: lengths[log as usize] - at,
                },
            };
            finished(self.run(Work::Storing, Task::Append { chain: chain.id, log, at, source }))
        });
        // None may still be writing when the next try begins.
        for outcome in outcomes.into_iter().collect::<Progress<Vec<_>>>()? {
            outcome?;
        }
        Ok(Chain { steps: chain.steps + 1, lengths, ..chain.clone() })
    }

    fn commit(&mut self, Incoming { step, position, reached, .. }: &Incoming, chain: Chain) {
        self.count_storage();
        let most_bytes = self.most_history_bytes();
        let history = &mut self.ledger.history;
        history.chains.pop_if(|last| last.id == chain.id);
        history.chains.push(chain);
        history.last_step = step.id;
        history.position = Some(position.clone());
        history.has_begun = true;
        history.reached = reached.clone();
        history.not_stored = None;
        history.thin(most_bytes);
    }
}

fn shortened(text: &str) -> String {
    format!("{text:.300}")
}
