//! A program on a terminal that outlasts this one, and joining it again.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use host_harness::{Command, Console, Control, Peer, Sandbox, Status, private_folder};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::command_ids::{self, SHELL};
use super::escape::{Escape, Typed};
use super::global::Outcome;
use super::interrupts::Interrupts;
use super::relay::{self, AFTER_INTERRUPT, Relay};
use super::{print, redraw, terminal};

/// After a pause this long, another terminal may have typed.
const PAUSE: Duration = Duration::from_secs(2);
/// Keys that wait are sent together, up to about this many.
const MOST_KEYS: usize = 64 << 10;

/// How a person came to leave a program.
pub struct Left {
    pub outcome: Outcome,
    /// If not, it runs on.
    pub has_ended: bool,
}

/// Joins the same command if it was left running and no terminal of this machine has it. Otherwise it
/// is started.
pub async fn shell(sandbox: &Sandbox, command: Command, interrupts: &mut Interrupts) -> Outcome {
    let environment = sandbox.environment();
    let stem = command_ids::stem(SHELL, SHELL, command.argv.iter().chain(&command.cwd));
    let view = environment.show_if_known(sandbox.id()).await?;
    let running = view.iter().flat_map(|view| view.running_commands());
    let left = running
        .filter(|it| it.id.starts_with(&stem))
        .find_map(|it| Some((it.id.clone(), it.output_bytes, Seat::take(sandbox, &it.id)?)));
    let (id, written, _seat) = match left {
        Some((id, written, seat)) => (id, written, Some(seat)),
        None => {
            let id = command_ids::new(&stem)?;
            let seat = Seat::take(sandbox, &id);
            let command = Command { terminal: Some(terminal::size()), ..command };
            interrupts.or_fail(environment.start(sandbox.lease(), &id, &command)).await??;
            (id, 0, seat)
        }
    };
    let Left { outcome, has_ended } = join(sandbox, &id, written, interrupts).await?;
    if !has_ended && outcome.is_ok() {
        print::note("it runs on, and the same command joins it again");
    }
    outcome
}

/// Lends this terminal to a detached command that has `written` so much.
pub async fn join(
    sandbox: &Sandbox,
    id: &str,
    written: u64,
    interrupts: &mut Interrupts,
) -> Result<Left> {
    let environment = sandbox.environment();
    let (console, Peer { events, controls }) = Console::with_input(Vec::new());
    let (escapes, mut escaped) = mpsc::unbounded_channel();
    let mut escape = Escape::that_detaches();
    let raw = terminal::Raw::enter(controls.clone())?;
    let keys = relay::keys(move |keys| match escape.filter(keys) {
        Typed::Keys(keys) => Some(keys.into()),
        other => {
            _ = escapes.send(other);
            None
        }
    });
    let (shown, shown_events) = mpsc::channel(1);
    let steering = controls.clone();
    let has_ended = Cell::new(false);
    let call = async {
        let attached = environment.attach(sandbox.lease(), id, 0, console);
        let passing = redraw::pass_on(events, shown, written, &steering);
        let mut following = std::pin::pin!(async { tokio::join!(attached, passing).0 });
        let status = tokio::select! {
            status = &mut following => status?,
            Err(error) = send_keys(sandbox, id, keys) => return Err(error),
            Some(typed) = escaped.recv() => {
                if typed == Typed::Detach {
                    return Ok(Status::Detached);
                }
                _ = steering.send(Control::Cancel);
                // The bridge may be what has stopped answering.
                _ = timeout(AFTER_INTERRUPT, following).await;
                Status::Signalled("SIGHUP".into())
            }
        };
        has_ended.set(status != Status::Detached);
        Ok(status)
    };
    let relay = Relay { interrupts, on_stop: Control::Detach, json: false };
    let outcome = relay.run(call, Peer { events: shown_events, controls }).await;
    if !has_ended.get() || !matches!(outcome, Ok(..124)) {
        raw.reset_screen();
    }
    if !has_ended.get() {
        _ = print::bytes(b"\r\n");
    }
    Ok(Left { outcome, has_ended: has_ended.get() })
}

async fn send_keys(
    sandbox: &Sandbox,
    id: &str,
    mut keys: mpsc::Receiver<io::Result<Bytes>>,
) -> host_harness::Result<()> {
    let send = async |offset, keys: &[u8]| {
        sandbox.environment().send_keys(sandbox.lease(), id, offset, keys).await
    };
    let mut known = None;
    loop {
        let mut typed = match timeout(PAUSE, keys.recv()).await {
            Ok(Some(Ok(typed))) => typed.to_vec(),
            Ok(_) => return Ok(()),
            Err(_) => {
                known = None;
                continue;
            }
        };
        let offset = match known {
            Some(offset) => offset,
            None => send(0, &[]).await?,
        };
        while typed.len() < MOST_KEYS
            && let Ok(Ok(more)) = keys.try_recv()
        {
            typed.extend(more);
        }
        known = Some(send(offset, &typed).await?);
    }
}

/// Shows that a terminal of this machine has a command, for as long as its process lives.
struct Seat {
    path: PathBuf,
    _lock: File,
}

impl Seat {
    fn take(sandbox: &Sandbox, id: &str) -> Option<Self> {
        let folder = sandbox.environment().state_folder()?.join("terminals");
        let path = folder.join(id);
        let lock = private_folder(&folder).and_then(|()| File::create(&path)).ok()?;
        lock.try_lock().ok().map(|()| Self { path, _lock: lock })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}
