//! The tasks that write and delete the logs of a history, and the reading of one for a client.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bridge_leases::{Outcome, Source};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::Log;
use bridge_wire::ids::LeaseId;
use futures_util::StreamExt;
use http::Method;

use super::table::{Ending, Leases, no_sandbox};
use crate::disk::{self, Outlasts};
use crate::logs::Logs;
use crate::sandbox::within;

/// How long a runner may take over a step, and how long it may fall silent.
const STEP_LIMIT: Duration = Duration::from_secs(10 * 60);
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

impl Leases {
    fn logs(&self, id: &LeaseId) -> Logs {
        Logs::of(&self.store.folder, id)
    }

    pub(super) async fn append(
        &self,
        id: &LeaseId,
        (chain, log, at): (u64, Log, u64),
        source: Source,
        outlasts: Outlasts,
    ) -> Ending {
        let unwritable = |error| self.store.failure(&error);
        let (bytes, body) = match source {
            Source::Text { text } => (text.len() as u64, Body::from(text)),
            Source::Runner { bytes: 0, .. } => (0, Body::empty()),
            Source::Runner { path, bytes, .. } => (bytes, self.open_part(id, &path).await?),
        };
        let logs = self.logs(id);
        let file = Arc::new(logs.open_at(chain, log, at, bytes).map_err(unwritable)?);
        let mut parts = body.into_data_stream();
        let mut end = at;
        let write = async {
            while let Some(part) = within(SILENCE_LIMIT, async { Ok(parts.next().await) }).await? {
                let part = part.map_err(|_| cut_short())?;
                let start = end;
                end += part.len() as u64;
                if end > at + bytes {
                    return Err(cut_short());
                }
                let file = file.clone();
                disk::aside(move || file.write_all_at(&part, start)).await.map_err(unwritable)?;
            }
            if end == at + bytes { Ok(()) } else { Err(cut_short()) }
        };
        within(STEP_LIMIT, write).await?;
        if outlasts == Outlasts::PowerCut {
            disk::aside(move || logs.sync(&file)).await.map_err(unwritable)?;
        }
        Ok(Outcome::Done)
    }

    async fn open_part(&self, id: &LeaseId, path: &str) -> Result<Body, ErrorBody> {
        let sandbox = self.sandbox(id).ok_or_else(no_sandbox)?;
        let asked = sandbox.runner.forward(Method::GET, path, None, Body::empty());
        let response = within(SILENCE_LIMIT, asked).await?;
        response.status().is_success().then(|| response.into_body()).ok_or_else(cut_short)
    }

    pub(super) async fn prune(&self, id: &LeaseId, keep: Vec<u64>) -> Ending {
        let logs = self.logs(id);
        Ok(self.written(disk::aside(move || logs.prune(&keep)).await))
    }

    pub async fn read_log(
        &self,
        id: &LeaseId,
        (chain, log): (u64, Log),
        offset: u64,
        length: u64,
    ) -> Result<Vec<u8>, ErrorBody> {
        let logs = self.logs(id);
        disk::aside(move || logs.read(chain, log, offset, length)).await.map_err(|error| {
            ErrorBody::new(ErrorCode::InternalError, format!("the history can't be read: {error}"))
                .with_hint("check the folder `history` in the bridge's state folder")
        })
    }
}

fn cut_short() -> ErrorBody {
    ErrorBody::new(ErrorCode::Unavailable, "its runner did not send what it had announced")
}
