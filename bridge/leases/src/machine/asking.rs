//! One machine's requests to another, and its answers to theirs.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::runner::SetupProgress;
use serde::de::DeserializeOwned;

use super::{Halt, Machine, Progress, Waiter};
use crate::effects::{Outcome, Task};
use crate::endpoint::Endpoint;
use crate::request::{Between, Request};
use crate::response::Response;
use crate::tasks::Work;

const RETRY_MS: u64 = 100;

impl Machine {
    pub(super) fn ask<T: DeserializeOwned>(
        &mut self,
        work: Work,
        id: &LeaseId,
        request: Request,
    ) -> Progress<T> {
        let garbled = |problem: String| {
            ErrorBody::new(ErrorCode::InternalError, format!("{id} answered oddly: {problem}"))
        };
        match self.run(work, Task::Ask { id: id.clone(), request: Box::new(request) })? {
            Outcome::Answered { status: 200, body } => {
                Ok(serde_json::from_str(&body).map_err(|it| garbled(it.to_string()))?)
            }
            Outcome::Answered { body, .. } => {
                Err(serde_json::from_str(&body).unwrap_or_else(|it| garbled(it.to_string())).into())
            }
            _ => Err(garbled("with no response".into()).into()),
        }
    }

    /// Does a piece of work again, after a pause, for as long as it fails in a way that may pass.
    pub(super) fn persist<T>(
        &mut self,
        work: Work,
        attempt: impl Fn(&mut Self) -> Progress<T>,
    ) -> Progress<T> {
        match attempt(self) {
            Err(Halt::Refuse(error)) if error.error.is_passing() => {
                self.run(work, Task::Pause { ms: RETRY_MS })?;
                self.tasks.forget(work);
                self.persist(work, attempt)
            }
            result => result,
        }
    }

    pub(super) fn serve_machine(
        &mut self,
        waiter: &mut Waiter,
        request: &Between,
    ) -> Progress<Response> {
        let target = &waiter.request.target.clone();
        Ok(match request {
            Between::CopyFiles { key } => Response::ok(&self.copy_files(target, key)?),
            Between::RunSetup(setup) => {
                self.awake(waiter)?;
                let told: SetupProgress = self.ask_runner(waiter.work, Endpoint::SETUP, setup)?;
                Response::ok(&told)
            }
            Between::CheckPreview { address } => Response::ok(&self.has_preview(target, address)?),
            Between::UseSnapshot { name } => Response::ok(&self.use_snapshot(name)?),
            Between::UseSetup { name, acquire } => Response::ok(&self.use_setup(name, acquire)?),
            Between::Point { lease } => Response::ok(&self.point(lease)?),
        })
    }
}
