//! The answer to each request of an ssh client. Whatever is not here, russh refuses.

use std::collections::HashMap;

use bridge_wire::command::{MAX_TIMEOUT_MS, is_variable_name, signal_number};
use bridge_wire::preview::check_port;
use host_runtime::{Command, Console, Control, TerminalSize};
use russh::server::{self, Auth, ChannelOpenHandle, Msg, Session};
use russh::{ChannelId, ChannelOpenFailure, Error, Pty, Sig};
use subtle::ConstantTimeEq;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::channel::{Channel, Destination, Work};

type Answered = Result<(), Error>;

/// The size of a terminal whose client doesn't know it.
const USUAL_SIZE: TerminalSize = TerminalSize { columns: 80, rows: 24 };
/// `SSH_OPEN_ADMINISTRATIVELY_PROHIBITED`.
const PROHIBITED: u32 = 1;

/// The one user name that is let in, and until when.
#[derive(Clone)]
pub struct Credential {
    pub user: String,
    pub until: Instant,
}

pub struct Handler {
    credential: Option<Credential>,
    /// Takes each channel that is ready to run.
    started: UnboundedSender<Channel>,
    /// Set when the client has gone.
    gone: CancellationToken,
    channels: HashMap<ChannelId, Open>,
}

/// What the client has said about one channel.
#[derive(Default)]
struct Open {
    /// None once it runs something.
    unused: Option<russh::Channel<Msg>>,
    terminal: Option<(String, TerminalSize)>,
    variables: Vec<(String, String)>,
    /// The way for a resize or a signal, which must not wait behind input.
    controls: Option<UnboundedSender<Control>>,
    closed: CancellationToken,
}

impl Handler {
    pub fn new(
        credential: Option<Credential>,
        started: UnboundedSender<Channel>,
        gone: CancellationToken,
    ) -> Self {
        Self { credential, started, gone, channels: HashMap::new() }
    }

    fn open(&mut self, channel: russh::Channel<Msg>) {
        let id = channel.id();
        let closed = self.gone.child_token();
        self.channels.insert(id, Open { unused: Some(channel), closed, ..Open::default() });
    }

    fn unused(&mut self, id: ChannelId) -> Option<&mut Open> {
        self.channels.get_mut(&id).filter(|open| open.unused.is_some())
    }

    fn start(&mut self, id: ChannelId, work: Work, session: &Session) -> Option<()> {
        let open = self.channels.get_mut(&id)?;
        let channel = open.unused.take()?;
        let streams = Console::streaming();
        open.controls = Some(streams.1.controls.clone());
        let closed = open.closed.clone();
        self.started
            .send(Channel { work, channel, session: session.handle(), closed, streams })
            .ok()
    }

    fn start_shell(&mut self, id: ChannelId, arguments: &[&str], session: &Session) -> Option<()> {
        let open = self.unused(id)?;
        let mut command = Command::best_shell(arguments.iter().copied());
        command.env = std::mem::take(&mut open.variables);
        command.timeout_ms = Some(MAX_TIMEOUT_MS);
        if let Some((kind, size)) = open.terminal.take() {
            command = Command { terminal: Some(size), ..command.with_terminal_kind(&kind) };
        }
        self.start(id, Work::Command(command), session)
    }

    fn control(&self, id: ChannelId, control: Control) -> Option<()> {
        self.channels.get(&id)?.controls.as_ref()?.send(control).ok()
    }
}

fn answer(session: &mut Session, id: ChannelId, done: Option<()>) -> Answered {
    if done.is_some() { session.channel_success(id) } else { session.channel_failure(id) }
}

fn size(columns: u32, rows: u32) -> TerminalSize {
    match (columns.try_into(), rows.try_into()) {
        (Ok(columns @ 1..), Ok(rows @ 1..)) => TerminalSize { columns, rows },
        _ => USUAL_SIZE,
    }
}

/// The sandbox's port that a tunnel may lead to.
fn destination(host: &str, port: u32) -> Result<u16, String> {
    if !["localhost", "127.0.0.1", "::1"].contains(&&*host.to_ascii_lowercase()) {
        return Err("a tunnel can lead only to localhost in the sandbox".into());
    }
    let port = port.try_into().map_err(|_| format!("{port} is not a port"))?;
    check_port(port).map(|()| port)
}

impl server::Handler for Handler {
    type Error = Error;

    async fn auth_none(&mut self, user: &str) -> Result<Auth, Error> {
        let is_welcome = self.credential.as_ref().is_none_or(|credential| {
            let is_same = credential.user.as_bytes().ct_eq(user.as_bytes());
            bool::from(is_same) && Instant::now() < credential.until
        });
        Ok(if is_welcome { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        channel: russh::Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Answered {
        self.open(channel);
        reply.accept().await;
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: russh::Channel<Msg>,
        host: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Answered {
        match destination(host, port) {
            Ok(port) => {
                let id = channel.id();
                self.open(channel);
                reply.accept().await;
                self.start(id, Work::Tunnel(Destination::Port(port)), session);
            }
            Err(reason) => {
                reply.reject(ChannelOpenFailure::Other { code: PROHIBITED, reason }).await
            }
        }
        Ok(())
    }

    async fn channel_open_direct_streamlocal(
        &mut self,
        channel: russh::Channel<Msg>,
        path: &str,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Answered {
        let id = channel.id();
        self.open(channel);
        reply.accept().await;
        self.start(id, Work::Tunnel(Destination::Socket(path.into())), session);
        Ok(())
    }

    async fn channel_close(&mut self, id: ChannelId, _: &mut Session) -> Answered {
        self.channels.remove(&id).inspect(|open| open.closed.cancel());
        Ok(())
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        kind: &str,
        columns: u32,
        rows: u32,
        _: u32,
        _: u32,
        _: &[(Pty, u32)],
        session: &mut Session,
    ) -> Answered {
        let terminal = Some((kind.into(), size(columns, rows)));
        answer(session, id, self.unused(id).map(|open| open.terminal = terminal))
    }

    async fn env_request(
        &mut self,
        id: ChannelId,
        name: &str,
        value: &str,
        session: &mut Session,
    ) -> Answered {
        let open = self.unused(id).filter(|_| is_variable_name(name));
        answer(session, id, open.map(|open| open.variables.push((name.into(), value.into()))))
    }

    async fn shell_request(&mut self, id: ChannelId, session: &mut Session) -> Answered {
        let started = self.start_shell(id, &[], session);
        answer(session, id, started)
    }

    async fn exec_request(
        &mut self,
        id: ChannelId,
        line: &[u8],
        session: &mut Session,
    ) -> Answered {
        let line = str::from_utf8(line).ok();
        let started = line.and_then(|line| self.start_shell(id, &["-c", line], session));
        answer(session, id, started)
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        name: &str,
        session: &mut Session,
    ) -> Answered {
        let started = (name == "sftp").then(|| self.start(id, Work::Sftp, session)).flatten();
        answer(session, id, started)
    }

    async fn window_change_request(
        &mut self,
        id: ChannelId,
        columns: u32,
        rows: u32,
        _: u32,
        _: u32,
        session: &mut Session,
    ) -> Answered {
        let size = size(columns, rows);
        let done = match self.unused(id) {
            Some(open) => open.terminal.as_mut().map(|terminal| terminal.1 = size),
            None => self.control(id, Control::Resize(size)),
        };
        answer(session, id, done)
    }

    async fn signal(&mut self, id: ChannelId, signal: Sig, session: &mut Session) -> Answered {
        let name = match signal {
            Sig::Custom(name) => format!("SIG{name}"),
            // Each other case is named as its signal is.
            known => format!("SIG{known:?}"),
        };
        let sent = signal_number(&name).and_then(|_| self.control(id, Control::Signal(name)));
        answer(session, id, sent)
    }

    async fn x11_request(
        &mut self,
        id: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Answered {
        session.channel_failure(id)
    }
}
