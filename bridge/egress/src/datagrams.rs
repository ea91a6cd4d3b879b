//! A sandbox's UDP: its questions to the name server, and all else if it has no allow-list.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_runner::lock;
use bridge_wire::egress::gateway::{GATEWAY, MTU};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::dial::{permitted, udp_to};
use crate::gate::Gate;
use crate::packets::Flow;
use crate::resolver::{self, Transport};
use crate::stack::Stack;

/// How many questions and flows may be under way. Beyond that a datagram is lost.
const MOST_UNDER_WAY: usize = 512;
const MOST_QUEUED: usize = 64;
const IDLE: Duration = Duration::from_secs(60);

pub struct Datagrams {
    stack: Arc<Mutex<Stack>>,
    gate: Arc<Gate>,
    flows: HashMap<Flow, mpsc::Sender<Vec<u8>>>,
    tasks: JoinSet<()>,
}

impl Datagrams {
    pub fn new(stack: Arc<Mutex<Stack>>, gate: Arc<Gate>) -> Self {
        Self { stack, gate, flows: HashMap::new(), tasks: JoinSet::new() }
    }

    pub fn take(&mut self, flow: Flow, payload: &[u8]) {
        while self.tasks.try_join_next().is_some() {
            self.flows.retain(|_, queue| !queue.is_closed());
        }
        let payload = payload.to_vec();
        if let Some(queue) = self.flows.get(&flow) {
            _ = queue.try_send(payload);
            return;
        }
        if self.tasks.len() >= MOST_UNDER_WAY {
            return;
        }
        let stack = self.stack.clone();
        let gate = self.gate.clone();
        let reply = move |bytes: &[u8]| lock(&stack).uplink.reply(flow, bytes);
        if flow.to == (GATEWAY, resolver::PORT).into() {
            self.tasks.spawn(async move {
                resolver::answer(&gate, &payload, Transport::Udp).await.inspect(|it| reply(it));
            });
        } else if gate.rules().egress.is_open {
            let (queue, queued) = mpsc::channel(MOST_QUEUED);
            _ = queue.try_send(payload);
            self.flows.insert(flow, queue);
            self.tasks.spawn(async move { _ = carry(&gate, flow, queued, reply).await });
        }
    }
}

async fn carry(
    gate: &Gate,
    flow: Flow,
    mut queued: mpsc::Receiver<Vec<u8>>,
    reply: impl Fn(&[u8]),
) -> io::Result<()> {
    let Ok(permit) = gate.permit(&gate.target(flow.to)) else { return Ok(()) };
    let Ok(addresses) = permitted(&permit).await else { return Ok(()) };
    let socket = udp_to(addresses[0]).await?;
    let mut buffer = Vec::with_capacity(MTU);
    loop {
        buffer.clear();
        tokio::select! {
            biased;
            () = gate.revoked(&permit, &addresses) => return Ok(()),
            Some(payload) = queued.recv() => match gate.rules().egress.is_open {
                true => _ = socket.send(&payload).await?,
                false => return Ok(()),
            },
            received = socket.recv_buf(&mut buffer) => received.map(|_| reply(&buffer))?,
            () = sleep(IDLE) => return Ok(()),
        }
    }
}
