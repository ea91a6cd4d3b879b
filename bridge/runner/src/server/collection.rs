//! The routes by which a bridge takes the steps that have been made.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use bridge_transfer::history::Look;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::{COLLECT_MS, Collect, Collected, Flush, Flushed, Log};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::runner::Runner;
use super::streams::streamed;
use crate::history::{History, Occasion};
use crate::lock::lock;

const PART_BYTES: u64 = 256 << 10;

fn history_of(runner: &Runner) -> Result<Arc<History>, ErrorBody> {
    let message = "the runner has not been told to keep a history";
    runner.history().ok_or_else(|| ErrorBody::new(ErrorCode::Unavailable, message))
}

pub async fn collect(runner: &Runner, Collect { stored }: Collect) -> Result<Collected, ErrorBody> {
    let history = history_of(runner)?;
    let outbox = history.outbox();
    outbox.send_modify(|outbox| outbox.settle(stored.as_ref()));
    if outbox.borrow().must_begin_chain {
        history.step(Look::Quick, || Occasion::START);
    }
    let told = lock(&runner.told_trouble).clone();
    let mut changes = outbox.subscribe();
    let news = changes.wait_for(|outbox| outbox.offer().is_some() || outbox.trouble != told);
    _ = timeout(Duration::from_millis(COLLECT_MS), news).await;
    let outbox = outbox.borrow();
    lock(&runner.told_trouble).clone_from(&outbox.trouble);
    Ok(Collected { offer: outbox.offer(), trouble: outbox.trouble.clone() })
}

pub async fn flush(runner: &Runner, Flush { is_last }: Flush) -> Result<Flushed, ErrorBody> {
    let history = history_of(runner)?;
    let has_failed = history.outbox().borrow().trouble.is_some();
    let look = match is_last || has_failed {
        true => Look::Thorough,
        false if runner.alive.is_empty() => Look::Quick,
        false => Look::MindingMaps,
    };
    if let Some(step) = runner.step_now(look) {
        _ = step.await;
    }
    if lock(&runner.gate).is_sealed() {
        _ = history.remember().await;
    }
    let outbox = history.outbox().borrow();
    Ok(Flushed { waiting: outbox.last_waiting(), trouble: outbox.trouble.clone() })
}

/// A read that fails ends the body early, which the bridge notices.
pub fn part(runner: &Runner, number: u64, log: Log) -> Result<Response, ErrorBody> {
    let found = history_of(runner)?.outbox().borrow().part(number, log);
    let (spool, range) = found.ok_or_else(|| ErrorBody::invalid("no such step is waiting"))?;
    let parts = range.clone().step_by(PART_BYTES as usize).map_while(move |start| {
        let mut bytes = vec![0; (range.end - start).min(PART_BYTES) as usize];
        spool.read_exact_at(&mut bytes, start).ok().map(|()| Bytes::from(bytes))
    });
    // Commands have their turns between the parts.
    let parts = stream::iter(parts).then(async |part| {
        tokio::task::yield_now().await;
        part
    });
    Ok(streamed("application/octet-stream", parts))
}
