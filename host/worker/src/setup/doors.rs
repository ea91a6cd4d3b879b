//! The ssh servers on loopback through which the host's terminal reaches a set-up's sandbox.

use std::net::Ipv4Addr;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use bridge_runner::lock;
use host_sandbox::ssh::Server;
use host_sandbox::words::now_ms;
use host_sandbox::{Environment, Error, Lease, Result, random};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

/// How many connections one door has at once. Anybody on this machine can knock.
const MOST_CONNECTIONS: usize = 32;
const AFTER_FAILURE: Duration = Duration::from_millis(100);

/// What the host is told.
#[derive(Clone)]
pub struct Invitation {
    /// In the one form that the host accepts. The user name is the secret.
    pub command: String,
    pub expires_at: u64,
}

/// A listener with one user name. It closes when that expires, and its sessions go on.
struct Door {
    environment_id: String,
    lease_id: String,
    invitation: Invitation,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

#[derive(Default)]
pub struct Doors(Mutex<Vec<Door>>);

impl Doors {
    /// The host asks at every refresh of its page, so one that has half of `life` left is used again.
    pub async fn invite(
        &self,
        environment: &Environment,
        lease: &Lease,
        life: Duration,
    ) -> Result<Invitation> {
        let expires_at = now_ms() + life.as_millis() as u64;
        let fresh = expires_at - life.as_millis() as u64 / 2..=expires_at;
        let is_fresh = |door: &&Door| fresh.contains(&door.invitation.expires_at);
        if let Some(door) =
            self.all().iter().filter(is_fresh).find(|it| it.leads_to(environment, &lease.id))
        {
            return Ok(door.invitation.clone());
        }
        let failed = |error| {
            let message = format!("the worker can't listen on loopback: {error}");
            Error::other("listen_failed", message)
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let user = random::hex::<24>()?;
        let until = Instant::now() + life;
        let command = format!("ssh {user}@{} -p {}", address.ip(), address.port());
        let server = Server::new(environment, lease)?.only_for(user, until);
        let invitation = Invitation { command, expires_at };
        let stop = CancellationToken::new();
        self.all().push(Door {
            environment_id: environment.scope.environment_id.clone(),
            lease_id: lease.id.clone(),
            invitation: invitation.clone(),
            task: tokio::spawn(serve(listener, server, until, stop.clone())),
            stop,
        });
        Ok(invitation)
    }

    /// Ends the ways into one lease, with their sessions.
    pub fn close(&self, environment: &Environment, lease_id: &str) {
        let mut doors = self.all();
        let closed = doors.extract_if(.., |door| door.leads_to(environment, lease_id));
        closed.for_each(|door| door.stop.cancel());
    }

    /// Hangs up on every terminal, since a shell that was left running would keep its sandbox awake.
    pub fn close_all(&self) -> impl Future<Output = ()> + use<> {
        let doors = std::mem::take(&mut *self.all());
        doors.iter().for_each(|door| door.stop.cancel());
        async {
            for door in doors {
                _ = door.task.await;
            }
        }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Door>> {
        let mut doors = lock(&self.0);
        doors.retain(|door| !door.task.is_finished());
        doors
    }
}

impl Door {
    fn leads_to(&self, environment: &Environment, lease_id: &str) -> bool {
        self.lease_id == lease_id && self.environment_id == environment.scope.environment_id
    }
}

async fn serve(listener: TcpListener, server: Server, until: Instant, stop: CancellationToken) {
    let mut sessions = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) if sessions.len() < MOST_CONNECTIONS => {
                    _ = socket.set_nodelay(true);
                    let server = server.clone();
                    let stop = stop.clone();
                    sessions.spawn(async move { server.serve(socket, stop.cancelled()).await });
                }
                Ok(_) => {}
                Err(_) => sleep(AFTER_FAILURE).await,
            },
            Some(_) = sessions.join_next() => {}
            () = sleep_until(until) => break,
            () = stop.cancelled() => break,
        }
    }
    drop(listener);
    while sessions.join_next().await.is_some() {}
}
