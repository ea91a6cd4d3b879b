//! Reads a sandbox's uplink, and gives each connection, question and datagram to what serves it.

use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use bridge_runner::{lock, pollable};
use bridge_wire::egress::NetworkReport;
use bridge_wire::egress::gateway::Rules;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::authority::Authority;
use crate::connection;
use crate::datagrams::Datagrams;
use crate::gate::Gate;
use crate::inner::Knock;
use crate::packets::{self, Arrival, LONGEST_FRAME};
use crate::route::Route;
use crate::stack::{Opening, Stack};
use crate::uplink::Uplink;

/// How many frames are read before other tasks have a turn.
const FRAMES_AT_ONCE: usize = 32;

pub struct Gateway {
    socket: Arc<AsyncFd<OwnedFd>>,
    stack: Arc<Mutex<Stack>>,
    gate: Arc<Gate>,
}

impl Gateway {
    /// It allows nothing until it is given rules. `uplink` is from [`bridge_runner::uplink`].
    pub fn new(uplink: OwnedFd, route: Route) -> io::Result<Self> {
        let socket = Arc::new(pollable(uplink, Interest::READABLE)?);
        let stack = Arc::new(Mutex::new(Stack::new(Uplink::new(socket.clone()))));
        Ok(Self { socket, stack, gate: Arc::new(Gate::new(route)) })
    }

    /// Goes by these rules from now on, and closes what they forbid. With an `authority` that the
    /// sandbox trusts it can read HTTPS. It returns what was asked for since the last call.
    pub fn enforce(&self, rules: Rules, authority: Option<Authority>) -> NetworkReport {
        self.gate.enforce(rules, authority)
    }

    /// Dropping the future resets every connection.
    pub async fn serve<Never>(&self) -> Never {
        let mut tasks = JoinSet::new();
        let mut datagrams = Datagrams::new(self.stack.clone(), self.gate.clone());
        let mut frame = vec![0; LONGEST_FRAME];
        loop {
            while tasks.try_join_next().is_some() {}
            let timer = lock(&self.stack).flush();
            tokio::select! {
                biased;
                Ok(mut ready) = self.socket.readable() => for _ in 0..FRAMES_AT_ONCE {
                    let read = ready.try_io(|it| Ok(rustix::io::read(it, &mut frame[..])?));
                    let Ok(Ok(length)) = read else { break };
                    self.route(&frame[..length], &mut tasks, &mut datagrams);
                },
                () = self.socket_used() => {}
                () = sleep(timer.unwrap_or(Duration::MAX)) => {}
            }
            tokio::task::yield_now().await;
        }
    }

    fn route(&self, frame: &[u8], tasks: &mut JoinSet<()>, datagrams: &mut Datagrams) {
        match packets::read(frame) {
            Some(Arrival::Segment { flow, opens: true, packet }) => {
                let opening = lock(&self.stack).open(flow, packet);
                if let Opening::New = opening {
                    let knock = Knock::new(self.stack.clone(), flow, packet);
                    tasks.spawn(connection::serve(knock, self.gate.clone()));
                }
            }
            Some(Arrival::Segment { packet, .. }) => lock(&self.stack).take(packet),
            Some(Arrival::Datagrams { flow, payloads }) => {
                payloads.into_iter().for_each(|payload| datagrams.take(flow, payload));
            }
            None => {}
        }
    }

    /// Resolves once a task has used a socket after the first poll.
    async fn socket_used(&self) {
        let mut is_waiting = false;
        poll_fn(|context| {
            let driver = &mut lock(&self.stack).driver;
            if std::mem::replace(&mut is_waiting, true) && driver.is_none() {
                return Poll::Ready(());
            }
            *driver = Some(context.waker().clone());
            Poll::Pending
        })
        .await;
    }
}
