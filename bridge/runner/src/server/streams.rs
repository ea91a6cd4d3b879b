//! A command's output and input over HTTP.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bridge_wire::MAX_BODY_BYTES;
use bridge_wire::command::{HEARTBEAT_MS, INLINE_STDIN_BYTES, MIN_HEARTBEAT_MS};
use bridge_wire::error::ErrorBody;
use bridge_wire::frame::{self, Frame};
use bytes::Bytes;
use tokio::time::timeout;

use super::Runner;
use crate::command::Command;
use crate::output::{OutputLog, Piece, Reader};
use crate::web::{self, Answer, Request, Upload};

/// Output below this size is copied in beside its neighbours, to make one write of them.
const COPY_BYTES: usize = 16 << 10;

pub fn heartbeat(uri: &http::Uri) -> Answer<Duration> {
    let asked = web::query(uri, "heartbeatMs")?.unwrap_or(HEARTBEAT_MS);
    Ok(Duration::from_millis(asked.clamp(MIN_HEARTBEAT_MS, HEARTBEAT_MS)))
}

pub fn beyond_output(offset: u64) -> ErrorBody {
    web::invalid(format!("the offset {offset} is beyond the command's output"))
}

/// Holds a reply's head for a moment, so that a quick command's whole reply is one write.
pub async fn gather(command: &Command) {
    let news =
        command.until(|it| (it.output.end() > 0 || it.output.exit().is_some()).then_some(()));
    let _ = timeout(Duration::from_millis(10), news).await;
}

struct Outgoing {
    runner: Arc<Runner>,
    command: Arc<Command>,
    reader: Reader,
    ready: VecDeque<Bytes>,
}

pub fn output(
    runner: Arc<Runner>,
    command: Arc<Command>,
    offset: u64,
    heartbeat: Duration,
) -> Answer {
    let reader = command.streams().output.reader(offset).ok_or_else(|| beyond_output(offset))?;
    let outgoing = Outgoing { runner, command, reader, ready: VecDeque::new() };
    let parts = futures_util::stream::unfold(outgoing, move |mut it| async move {
        if it.ready.is_empty() && !it.reader.is_done() {
            let news = it.command.until(|streams| encode(&mut it.reader, &streams.output));
            it.ready = timeout(heartbeat, news).await.unwrap_or_else(|_| {
                let mut bytes = Vec::new();
                Frame::Heartbeat.encode(&mut bytes);
                [bytes.into()].into()
            });
            if it.reader.is_done() {
                it.runner.table().review(&it.command.id, true);
            }
        }
        Some((it.ready.pop_front()?, it))
    });
    Ok(web::streamed(frame::CONTENT_TYPE, parts))
}

/// The reader's next frames, if it has any.
fn encode(reader: &mut Reader, log: &OutputLog) -> Option<VecDeque<Bytes>> {
    let mut small = Vec::new();
    while small.len() < 4 * COPY_BYTES {
        match reader.next(log) {
            Some(Piece::Output(stream, bytes)) if bytes.len() >= COPY_BYTES => {
                small.extend(frame::output_header(stream, bytes.len()));
                return Some([small.into(), bytes].into());
            }
            Some(piece) => piece.as_frame().encode(&mut small),
            None => break,
        }
    }
    (!small.is_empty()).then(|| [small.into()].into())
}

pub async fn input(command: &Command, request: Request) -> Answer {
    let uri = request.uri();
    let offset: u64 = web::query(uri, "offset")?
        .ok_or_else(|| web::invalid("the query needs the offset of the body's first byte"))?;
    let (end, heartbeat) = (web::query(uri, "end")?.unwrap_or(false), heartbeat(uri)?);
    let mut upload = Upload::new(request.into_body(), MAX_BODY_BYTES)?;
    command.streams().stdin.write(offset, &[]).map_err(|gap| {
        web::invalid(format!("the offset {offset} is beyond the {} bytes received", gap.received))
    })?;
    let mut next = offset;
    while let Some(bytes) = upload.next().await? {
        // A gap here means that the client sent more than there was room for; the reply says so.
        let _ = command.update(|streams| streams.stdin.write(next, &bytes));
        next = next.saturating_add(bytes.len() as u64);
    }
    if end {
        command.update(|streams| streams.stdin.end(next));
    }
    let roomy = command.until(|streams| {
        let state = streams.stdin.state();
        (state.closed || state.room >= INLINE_STDIN_BYTES as u64).then_some(())
    });
    let _ = timeout(heartbeat, roomy).await;
    Ok(web::json(&command.streams().stdin.state()))
}
