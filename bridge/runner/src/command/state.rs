//! A command as the server holds it: its input, its output and the controls that wait for it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use bridge_wire::command::{CommandStatus, Control, Start, Tool};
use bridge_wire::ids::CommandId;
use rustix::process::Pid;
use tokio::sync::Notify;

use super::ids::fingerprint;
use super::starter::Starter;
use super::widening::Widening;
use crate::lock::lock;
use crate::output::OutputLog;
use crate::process::{GRACE, Order};
use crate::stdin::StdinBuffer;

/// How many of a command's latest control keys are remembered.
const KEPT_KEYS: usize = 1024;

pub struct Command {
    pub id: CommandId,
    pub tool: Option<Tool>,
    pub is_connection: bool,
    pub is_service: bool,
    pub(super) program: String,
    label: Option<String>,
    pub(super) started: Instant,
    streams: Mutex<Streams>,
    /// Tells clients of new output, new room for input, and the exit.
    pub changed: Notify,
    pub inbox: Arc<Inbox>,
}

pub struct Streams {
    pub output: OutputLog,
    pub stdin: StdinBuffer,
    pub starter: Starter,
    pub widening: Widening,
    /// Whether a seal has stopped it, which must not pass for success however it exits.
    pub is_cut_short: bool,
}

impl Command {
    /// Takes the first input out of `start`.
    pub fn new(id: CommandId, start: &mut Start) -> Arc<Self> {
        let short = |text: &str| format!("{text:.200}");
        let stdin = StdinBuffer::new(std::mem::take(&mut start.stdin), start.stdin_open);
        Arc::new(Self {
            id,
            tool: start.tool,
            is_connection: start.is_connection(),
            is_service: start.is_service(),
            program: match start.tool {
                None => match start.socket() {
                    Some(path) => short(&format!("socket {path}")),
                    None => short(start.argv.first().map_or("", String::as_str)),
                },
                Some(Tool::Transfer) => "transfer".into(),
                Some(Tool::Connect { port }) => format!("port {port}"),
                Some(Tool::Sftp) => "sftp".into(),
                Some(Tool::Restore { .. }) => "undo".into(),
            },
            label: start.label.as_deref().map(short),
            started: Instant::now(),
            streams: Mutex::new(Streams {
                is_cut_short: false,
                output: OutputLog::new(start.detached),
                stdin,
                starter: Starter::default(),
                widening: Widening::new(start),
            }),
            changed: Notify::new(),
            inbox: Arc::default(),
        })
    }

    pub fn streams(&self) -> MutexGuard<'_, Streams> {
        lock(&self.streams)
    }

    /// Changes the streams on a client's behalf, and wakes the task that drives the command.
    pub fn update<T>(&self, change: impl FnOnce(&mut Streams) -> T) -> T {
        self.inbox.wake.notify_one();
        change(&mut self.streams())
    }

    /// Waits until `check` finds something.
    pub async fn until<T>(&self, mut check: impl FnMut(&mut Streams) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = check(&mut self.streams()) {
                return found;
            }
            changed.await;
        }
    }

    pub async fn exited(&self) {
        self.until(|streams| streams.output.exit().map(drop)).await;
    }

    pub fn status(&self) -> CommandStatus {
        let output = &self.streams().output;
        CommandStatus {
            id: self.id.clone(),
            program: self.program.clone(),
            label: self.label.clone(),
            detached: output.is_detached(),
            is_service: self.is_service,
            age_ms: self.started.elapsed().as_millis() as u64,
            output_bytes: Some(output.end()),
            exit: output.exit().cloned(),
        }
    }
}

/// The way to a command's processes, which may outlive its record.
#[derive(Default)]
pub struct Inbox {
    controls: Mutex<VecDeque<Control>>,
    keys: Mutex<VecDeque<u64>>,
    grace: OnceLock<Duration>,
    pub(super) wake: Notify,
    /// Its supervisor, once it has one.
    pub supervisor: OnceLock<Pid>,
}

impl Inbox {
    /// Whether a control's key is seen for the first time.
    pub fn is_new(&self, key: &str) -> bool {
        let mut keys = lock(&self.keys);
        let key = fingerprint(key);
        if keys.contains(&key) {
            return false;
        }
        keys.truncate(KEPT_KEYS - 1);
        keys.push_front(key);
        true
    }

    pub fn send(&self, control: Control) {
        lock(&self.controls).push_back(control);
        self.wake.notify_one();
    }

    /// Cancels the command, whose processes have this long between TERM and KILL.
    pub fn cancel(&self, grace: Duration) {
        self.grace.get_or_init(|| grace);
        self.send(Control::Cancel);
    }

    pub(super) fn cancel_order(&self) -> Order {
        Order::Cancel(*self.grace.get().unwrap_or(&GRACE))
    }

    pub(super) fn take(&self) -> VecDeque<Control> {
        std::mem::take(&mut lock(&self.controls))
    }

    /// Waits for a cancel, leaving all controls where they are.
    pub(super) async fn cancelled(&self) {
        while !lock(&self.controls).contains(&Control::Cancel) {
            self.wake.notified().await;
        }
    }
}
