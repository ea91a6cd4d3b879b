//! What the checks share: the fake host, the saved config, and one sandbox.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::Debug;

use anyhow::{Context, Result, bail, ensure};
use bridge_wire::frame::Stream;
use host_sandbox::{
    Bridge, Command, Environment, Error, ErrorKind, Event, FakeHost, Grant, Isolation, Lease,
    LeaseRequest, Output, Peer, Provider, Sandbox, Spec, Status,
};
use serde_json::Value;

/// Far more than any check's command needs, whatever the config says.
const TIMEOUT_MS: u64 = 120_000;
/// Keys that would change what a check finds. Each check that is about one sets it itself.
const LEFT_OUT: [&str; 9] = [
    "reuseLease",
    "whenIdle",
    "snapshot",
    "setupScript",
    "maxCostUsd",
    "allowedHosts",
    "protectedVariables",
    "previewPorts",
    "reachPorts",
];

/// The error of a check that has found no way to tell, which is then reported as skipped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Inconclusive(pub String);

pub struct Fixture {
    pub host: FakeHost,
    /// As it was typed.
    pub typed: String,
    pub saved: OnceCell<Value>,
    pub bridge: OnceCell<Bridge>,
    /// The sandbox that commands run in.
    pub shared: OnceCell<(Environment, Lease)>,
    /// What the check that is running has to add if it passes.
    pub remark: Cell<String>,
    /// Random, so that nobody else's reusable lease or snapshot can be touched. It is the company too.
    environment_id: String,
    acquired: RefCell<Vec<Sandbox>>,
    /// Has [`Fixture::clean_up`] delete the snapshots of the checks' company.
    pub may_leave_snapshots: Cell<bool>,
}

impl Fixture {
    pub fn new(provider: Provider, typed: &str) -> Self {
        Self {
            host: FakeHost::new(provider),
            typed: typed.into(),
            saved: OnceCell::new(),
            bridge: OnceCell::new(),
            shared: OnceCell::new(),
            remark: Cell::default(),
            environment_id: format!(
                "conformance-{:016x}",
                getrandom::u64().unwrap_or(std::process::id().into())
            ),
            acquired: RefCell::default(),
            may_leave_snapshots: Cell::new(false),
        }
    }

    /// The config's environment, with plain leases unless `changes` says so.
    pub fn environment(&self, changes: Value) -> Result<Environment> {
        let mut config = self.saved.get().context("the config has not been saved")?.clone();
        LEFT_OUT.into_iter().for_each(|key| config[key] = Value::Null);
        config["timeoutMs"] = TIMEOUT_MS.into();
        let id = &self.environment_id;
        let mut environment = self.host.environment(id, &changed(config, &changes))?;
        environment.scope.company_id = Some(id.clone());
        Ok(environment)
    }

    /// Acquires a lease in the [`environment`](Self::environment) that has these changes.
    pub async fn open(&self, changes: Value) -> Result<(Environment, Lease)> {
        self.open_with(changes, |_| ()).await
    }

    /// The same, for a spec that `shape` has changed.
    pub async fn open_with(
        &self,
        changes: Value,
        shape: impl FnOnce(&mut Spec),
    ) -> Result<(Environment, Lease)> {
        let environment = self.environment(changes)?;
        let mut request = request();
        shape(&mut request.spec);
        let grant = self.adopt(&environment, environment.acquire(&request).await?);
        Ok((environment, grant.lease))
    }

    /// Renews a new lease, until it is destroyed with the others.
    pub fn adopt(&self, environment: &Environment, grant: Grant) -> Grant {
        self.acquired.borrow_mut().push(Sandbox::granted(environment, grant.clone()));
        grant
    }

    /// Resumes a lease. The new holder takes the old one's place in renewals and in cleaning up.
    pub async fn resume(&self, environment: &Environment, lease: &Lease) -> Result<Lease> {
        let grant = environment.resume(lease, &request()).await?;
        if let Some(old) = self.acquired.borrow_mut().iter_mut().find(|it| it.lease() == lease) {
            *old = Sandbox::granted(environment, grant.clone());
        }
        Ok(grant.lease)
    }

    /// Destroys every lease but the shared one, so that checks never hold many at once.
    pub async fn tidy(&self) -> Result<()> {
        while self.acquired.borrow().len() > 1 {
            let Some(sandbox) = self.acquired.borrow_mut().pop() else { break };
            sandbox.discard().await?;
        }
        Ok(())
    }

    pub async fn clean_up(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        for sandbox in self.acquired.take() {
            errors.extend(sandbox.discard().await.err());
        }
        if let Some((environment, _)) =
            self.shared.get().filter(|_| self.may_leave_snapshots.take())
        {
            errors.extend(delete_snapshots(environment).await.err());
        }
        errors
    }

    pub fn sandbox(&self) -> Result<(&Environment, &Lease)> {
        let (environment, lease) = self.shared.get().context("no sandbox has been acquired")?;
        Ok((environment, lease))
    }

    /// The isolation of the shared sandbox. Skips the check unless the local bridge confines it.
    pub async fn local_isolation(&self) -> Result<Isolation> {
        let is_local = self.bridge.get().is_some_and(|bridge| bridge.kind == "local");
        ensure!(is_local, Inconclusive("this is not the local bridge".into()));
        let (environment, lease) = self.sandbox()?;
        let isolation = environment.show(&lease.id).await?.isolation;
        ensure!(isolation != Isolation::None, Inconclusive("commands are not confined".into()));
        Ok(isolation)
    }

    /// The same, but the sandbox must also be on this machine.
    pub async fn isolation_here(&self) -> Result<Isolation> {
        let isolation = self.local_isolation().await?;
        let is_here = self.sandbox()?.0.is_on_loopback();
        ensure!(is_here, Inconclusive("the bridge is on another machine".into()));
        Ok(isolation)
    }

    /// Skips the check unless the local bridge gives each sandbox a network of its own.
    pub async fn needs_own_network(&self) -> Result<()> {
        let has_one = self.local_isolation().await?.has_namespaces();
        ensure!(has_one, Inconclusive("a sandbox has no network of its own".into()));
        Ok(())
    }

    /// Skips the check unless the sandbox has Perl, with its sockets.
    pub async fn needs_perl(&self) -> Result<()> {
        let has_perl = self.sh("perl -MIO::Socket::INET -e 1").await.is_ok();
        ensure!(has_perl, Inconclusive("the sandbox has no Perl to run a server with".into()));
        Ok(())
    }

    pub fn can(&self, capability: &str) -> bool {
        self.bridge.get().is_some_and(|bridge| bridge.can(capability))
    }

    pub async fn output(&self, command: &Command, stdin: &[u8]) -> Result<Output> {
        let (environment, lease) = self.sandbox()?;
        Ok(environment.output(lease, command, stdin).await?)
    }

    /// Runs a script that must succeed, and gives its stdout.
    pub async fn sh(&self, script: &str) -> Result<Vec<u8>> {
        succeeded(self.output(&Command::shell(script), b"").await?)
    }

    /// Lets a command that runs [`wait_for`] go on.
    pub async fn release(&self, flag: &str) -> Result<()> {
        let touch = Command { control_traffic: true, ..Command::new(["touch", flag]) };
        succeeded(self.output(&touch, b"").await?).map(drop)
    }
}

pub fn request() -> LeaseRequest {
    LeaseRequest::for_run("conformance")
}

async fn delete_snapshots(environment: &Environment) -> host_sandbox::Result<()> {
    for snapshot in environment.list_snapshots().await? {
        environment.delete_snapshot(&snapshot.name).await?;
    }
    Ok(())
}

/// Runs a script that must succeed in a lease, and gives its stdout.
pub async fn sh_in(environment: &Environment, lease: &Lease, script: &str) -> Result<Vec<u8>> {
    succeeded(environment.output(lease, &Command::shell(script), b"").await?)
}

/// What a Perl script prints, however it ends. It has ten seconds, and the modules for sockets.
pub async fn perl_in(environment: &Environment, lease: &Lease, script: &str) -> Result<String> {
    let command = Command::new(["perl", "-MIO::Socket", "-e", "alarm 10;", "-e", script]);
    Ok(String::from_utf8_lossy(&environment.output(lease, &command, b"").await?.stdout).into())
}

/// `config`, with each key of `changes` laid over it.
pub fn changed(mut config: Value, changes: &Value) -> Value {
    changes.as_object().into_iter().flatten().for_each(|(key, value)| config[key] = value.clone());
    config
}

/// A line of script that waits until [`Fixture::release`] is called with `flag`.
pub fn wait_for(flag: &str) -> String {
    format!("until [ -e {flag} ]; do sleep 0.05; done")
}

/// The stdout of a command that exited with 0.
pub fn succeeded(output: Output) -> Result<Vec<u8>> {
    ensure!(
        output.status == Status::Exited(0),
        "expected exit 0, got {:?} and {}",
        output.status,
        brief(&output.stderr)
    );
    Ok(output.stdout)
}

pub fn same<T: PartialEq + Debug>(got: T, expected: T) -> Result<()> {
    ensure!(got == expected, "expected {expected:?}, got {got:?}");
    Ok(())
}

pub fn same_bytes(got: impl AsRef<[u8]>, expected: impl AsRef<[u8]>) -> Result<()> {
    let got = got.as_ref();
    let expected = expected.as_ref();
    ensure!(got == expected, "expected {}, got {}", brief(expected), brief(got));
    Ok(())
}

fn brief(bytes: &[u8]) -> String {
    format!("\"{}\" ({} bytes)", bytes[..bytes.len().min(120)].escape_ascii(), bytes.len())
}

/// Demands that a call failed with `kind`, in words that include `naming`.
pub fn refused<T: Debug>(
    result: host_sandbox::Result<T>,
    kind: ErrorKind,
    naming: &str,
) -> Result<()> {
    match result {
        Err(error) if error.kind == kind && error.message.contains(naming) => Ok(()),
        other => bail!("expected {kind:?} naming {naming:?}, got {other:?}"),
    }
}

/// Reads a running command's stdout until it includes `wanted`, and gives all that was read.
pub async fn read_until(peer: &mut Peer, wanted: &[u8]) -> Result<Vec<u8>> {
    let mut seen = Vec::new();
    while !seen.windows(wanted.len()).any(|window| window == wanted) {
        match peer.events.recv().await {
            Some(Event::Output(Stream::Stdout, bytes)) => seen.extend_from_slice(&bytes),
            Some(_) => {}
            None => bail!("the output ended without {}: it was {}", brief(wanted), brief(&seen)),
        }
    }
    Ok(seen)
}

/// Runs a call beside the host's side of it. The call's own error says most, so it comes first.
pub async fn beside(
    call: impl Future<Output = host_sandbox::Result<Status>>,
    host: impl Future<Output = Result<()>>,
) -> Result<Status> {
    Ok(tokio::try_join!(biased; async { Ok(call.await?) }, host)?.0)
}

/// Bytes of every value, which don't compress.
pub fn noise(length: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1_u64), |state| {
        Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    states.map(|state| (state >> 56) as u8).take(length).collect()
}
