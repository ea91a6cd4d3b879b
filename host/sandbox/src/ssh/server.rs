//! Serving one ssh connection, and ending what it started.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use host_runtime::{Environment, Error, Lease, Result};
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Config, start_stream};
use russh::{MethodKind, MethodSet};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::handler::{Credential, Handler};
use crate::forward::watch::lease_lost;

/// How much a client may send on a channel before the sandbox has taken any of it.
const WINDOW_BYTES: u32 = 4 << 20;
/// How many requests may wait on a channel whose command isn't reading. Past that, every channel
/// would stop. The window bounds the data.
const WAITING_REQUESTS: usize = 1 << 24;
/// How long the sandbox is given to hear that a session is over.
const CLOSE_LIMIT: Duration = Duration::from_secs(10);

/// Serves one lease. Its host key is made anew, since no connection to it leaves this machine.
#[derive(Clone)]
pub struct Server {
    environment: Environment,
    lease: Lease,
    config: Arc<Config>,
    credential: Option<Credential>,
}

impl Server {
    /// One that lets anybody in, for a stream that only its owner can reach.
    pub fn new(environment: &Environment, lease: &Lease) -> Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| failure(format!("no key was made: {error}")))?;
        let mut config = Config::default();
        config.keys = vec![Ed25519Keypair::from_seed(&seed).into()];
        config.methods = MethodSet::from(&[MethodKind::None][..]);
        config.window_size = WINDOW_BYTES;
        config.channel_buffer_size = WAITING_REQUESTS;
        config.inactivity_timeout = None;
        let environment = environment.clone().for_a_person();
        let lease = lease.clone();
        Ok(Self { environment, lease, config: Arc::new(config), credential: None })
    }

    /// Lets in only this user, and only until then. A session that has begun may go on.
    pub fn only_for(self, user: String, until: Instant) -> Self {
        Self { credential: Some(Credential { user, until }), ..self }
    }

    /// Returns once the client has gone, `stop` has come or the lease has ended, and the session's
    /// commands have been hung up on.
    pub async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let gone = CancellationToken::new();
        let (start, mut started) = mpsc::unbounded_channel();
        let handler = Handler::new(self.credential.clone(), start, gone.clone());
        let mut channels = JoinSet::new();
        let result = {
            let mut session =
                pin!(async { start_stream(self.config.clone(), stream, handler).await?.1.await });
            let mut lost = pin!(lease_lost(&self.environment, &self.lease));
            let mut stop = pin!(stop);
            loop {
                tokio::select! {
                    ended = &mut session => break match ended {
                        // Clients often leave without a word.
                        Ok(()) | Err(russh::Error::IO(_) | russh::Error::Disconnect) => Ok(()),
                        Err(error) => Err(failure(format!("the ssh session failed: {error}"))),
                    },
                    Some(channel) = started.recv() => {
                        channels.spawn(channel.run(self.environment.clone(), self.lease.clone()));
                    }
                    Some(_) = channels.join_next() => {}
                    // A channel that is open says so for itself.
                    error = &mut lost, if channels.is_empty() => break Err(error),
                    () = &mut stop => break Ok(()),
                }
            }
        };
        gone.cancel();
        _ = timeout(CLOSE_LIMIT, async { while channels.join_next().await.is_some() {} }).await;
        result
    }
}

fn failure(message: String) -> Error {
    Error::other("ssh_failed", message)
}
