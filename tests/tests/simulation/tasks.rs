//! The platform under a bridge: it carries out the core's tasks, slowly, and sometimes fails.

use std::rc::Rc;

use bridge_leases::{Origin, Outcome, Response, Slot, Source, Task};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{EndReason, StopCause};
use futures_lite::FutureExt;

use crate::bridge::SLOWEST;
use crate::runner::Sandbox;
use crate::world::{Name, World, sleep, until, within};

impl World {
    /// The book may miss only what a crash hid, and counts nothing twice.
    pub fn check_usage(&self) {
        let book = self.bridge.book.borrow();
        let (booked_ms, boots) =
            book.values().fold((0, 0), |sum, it| (sum.0 + it.running_ms, sum.1 + it.boots));
        let (billed_ms, sandboxes) = self.billed.get();
        let allowed_ms = u64::from(self.restarts.get()) * 2 * SLOWEST + sandboxes * 1_000;
        assert!(boots <= sandboxes, "{boots} boots were booked, of {sandboxes}");
        assert!(
            booked_ms.abs_diff(billed_ms) <= allowed_ms,
            "{booked_ms} ms were booked, of {billed_ms}"
        );
    }

    /// Does the part of a task that comes before the next effect, and gives the id's sandbox.
    pub fn begin(&self, id: &LeaseId, task: &Task) -> Option<(Name, Rc<Sandbox>)> {
        let present = || {
            let sandboxes = self.sandboxes.borrow();
            sandboxes.iter().find(|(name, _)| name.0 == *id).map(|(a, b)| (a.clone(), b.clone()))
        };
        match task {
            Task::Save { record: Some(record), vault } => {
                self.bridge.disk.borrow_mut().insert(id.clone(), (record.clone(), vault.clone()));
            }
            Task::Save { record: None, .. } => _ = self.bridge.disk.borrow_mut().remove(id),
            Task::Start(launch) => {
                let name = (id.clone(), launch.generation.clone());
                let record =
                    self.record(&name).expect("a sandbox started before its record was saved");
                assert!(present().is_none(), "one id has two sandboxes");
                assert!(
                    self.bridge.slots.borrow().get(id) == Some(&Slot::Running),
                    "a sandbox started without a slot"
                );
                match launch.origin {
                    Some(Origin::Own { .. }) => self.reach("woke"),
                    _ => {
                        self.starts.borrow_mut().push((name.clone(), record.owner.run_id.unwrap()))
                    }
                }
                let boot_ms = self.pick(..self.one_of(&[50, 2_000, SLOWEST]));
                self.sandboxes.borrow_mut().insert(
                    name,
                    Sandbox::new(self, boot_ms, self.storage.restore(&launch.origin)),
                );
            }
            _ => {}
        }
        present()
    }

    pub async fn carry_out(
        self: &Rc<Self>,
        id: &LeaseId,
        task: Task,
        sandbox: Option<(Name, Rc<Sandbox>)>,
    ) -> Outcome {
        let failed =
            |cause| Outcome::Failed { error: ErrorBody::new(ErrorCode::Unavailable, cause) };
        let stopped = Outcome::Stopped { cause: StopCause::Unknown, at: None, kept: None };
        let restarts = self.restarts.get();
        match (task, sandbox) {
            (Task::Save { .. }, _) => {}
            (Task::Pause { ms }, _) => sleep(ms).await,
            (
                Task::FreeSlot
                | Task::Call(_)
                | Task::Destroy { .. }
                | Task::Stop { .. }
                | Task::Meter { .. }
                | Task::Append { .. }
                | Task::Prune { .. }
                | Task::Ask { .. },
                _,
            ) if self.platform_fails() => return failed("the platform failed"),
            (Task::SaveFiles { .. } | Task::CopyFiles { .. }, _) if self.platform_fails() => {
                self.reach("a save failed");
                return failed("the platform failed");
            }
            (
                Task::SaveFiles { generation: key } | Task::CopyFiles { key, asleep: None, .. },
                sandbox,
            ) => {
                let Some((_, sandbox)) = sandbox else { return failed("there is no sandbox") };
                // What is written from here on is not in the copy.
                let saved = self.storage.keep(&key, sandbox.files.borrow().clone());
                sleep(self.pick(..self.one_of(&[50, SLOWEST]))).await;
                return saved;
            }
            (Task::CopyFiles { key, asleep: Some(handle), .. }, _) => {
                return self.storage.keep(&key, self.storage.read(&handle));
            }
            (Task::Ask { id, request }, _) => {
                return match self.ask(&id, *request).await {
                    Some(Err(Response { status, body, .. })) => Outcome::Answered { status, body },
                    _ => failed("the bridge restarted"),
                };
            }
            (Task::Meter { entries }, _) => {
                for entry in entries {
                    let mut book = self.bridge.book.borrow_mut();
                    let booked = book.entry(entry.key).or_default();
                    *booked = *booked + (entry.totals - *booked);
                }
            }
            (Task::Append { chain, log, at, source }, sandbox) => {
                let bytes = match source {
                    Source::Text { text } => Some(text.into_bytes()),
                    Source::Runner { bytes: 0, .. } => Some(Vec::new()),
                    Source::Runner { path, .. } => sandbox.and_then(|it| it.1.content_at(&path)),
                };
                let Some(bytes) = bytes else { return failed("the runner has no such step") };
                for length in [bytes.len() / 2, bytes.len()] {
                    if self.restarts.get() != restarts {
                        self.reach("a step was half written");
                        return failed("the bridge restarted");
                    }
                    {
                        let mut logs = self.bridge.logs.borrow_mut();
                        let written = logs.entry((id.clone(), chain, log.name())).or_default();
                        assert!(written.len() >= at as usize, "a log has a gap");
                        if length < bytes.len() && written.len() > at as usize {
                            self.reach("a step was offered again");
                        }
                        written.splice(at as usize.., bytes[..length].iter().copied());
                    }
                    self.travel().await;
                }
            }
            (Task::Prune { keep }, _) => {
                self.bridge
                    .logs
                    .borrow_mut()
                    .retain(|log, _| log.0 != *id || keep.contains(&log.1));
            }
            (Task::Identify { .. }, _) => return Outcome::Identified { system: "image".into() },
            (Task::ReadSpent { .. } | Task::Disconnect { .. } | Task::Enforce { .. }, _) => {
                panic!("nothing here needs that")
            }
            (Task::TakeSlot { slot, most }, _) => {
                let mut slots = self.bridge.slots.borrow_mut();
                if slots.iter().filter(|other| *other.1 == slot && other.0 != id).count()
                    >= most as usize
                {
                    return Outcome::Full;
                }
                slots.insert(id.clone(), slot);
            }
            (Task::FreeSlot, sandbox) => {
                assert!(sandbox.is_none(), "a slot was freed before its sandbox had gone");
                self.bridge.slots.borrow_mut().remove(id);
            }
            (Task::Find { .. } | Task::Watch, None) => return stopped,
            (Task::Start(_) | Task::Find { .. }, _) => {
                return Outcome::Running {
                    isolation: None,
                    active_at: None,
                    abandoned_at: None,
                    has_gateway: None,
                };
            }
            (Task::Watch, Some((_, sandbox))) => {
                until(&sandbox.changed, || sandbox.has_stopped.get().then_some(())).await;
                return stopped;
            }
            (Task::Call(call), Some((_, sandbox))) => {
                let cut =
                    until(&sandbox.changed, || (self.restarts.get() != restarts).then_some(None));
                let exchange = async {
                    self.travel().await;
                    sandbox.answer(self, &call).await
                };
                let answer = within(call.timeout_ms, cut.or(exchange)).await.flatten();
                self.travel().await;
                return match answer {
                    Some(Response { status, body, .. }) => Outcome::Answered { status, body },
                    None => failed("nothing listens"),
                };
            }
            (Task::Call(_), None) => return failed("there is no sandbox"),
            (Task::Destroy { generation }, Some((name, sandbox))) => {
                assert_eq!(name.1, generation, "another generation's sandbox was destroyed");
                // It never served anyone, and may be started again.
                if self.record(&name).is_some_and(|it| it.end_reason == Some(EndReason::Failed)) {
                    self.starts.borrow_mut().retain(|start| start.0 != name);
                }
                self.remove(&sandbox).await;
                self.storage.kept.borrow_mut().remove(&generation);
            }
            (Task::Destroy { generation }, None) => {
                _ = self.storage.kept.borrow_mut().remove(&generation)
            }
            (Task::Stop { .. }, Some((_, sandbox))) => self.remove(&sandbox).await,
            (Task::Stop { .. }, None) => {}
        }
        Outcome::Done
    }

    async fn remove(&self, sandbox: &Rc<Sandbox>) {
        sleep(self.pick(..self.one_of(&[50, SLOWEST]))).await;
        sandbox.wipe(true);
        let mut sandboxes = self.sandboxes.borrow_mut();
        if sandboxes.extract_if(.., |_, other| Rc::ptr_eq(other, sandbox)).count() > 0 {
            let (ms, count) = self.billed.get();
            self.billed.set((ms + self.now() - sandbox.started_at, count + 1));
        }
    }
}
