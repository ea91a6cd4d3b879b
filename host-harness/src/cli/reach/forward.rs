//! `forward`, and `--publish` on `run` and `shell`.

use std::future::pending;

use anyhow::Result;
use bridge_wire::capability;
use clap::Args;
use host_harness::forward::{Forward, Listener, Ports, refuse_ended, shares_this_network};
use host_harness::{Environment, Error, ErrorKind, Lease};
use serde_json::json;

use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::print::{self, refusal};
use crate::cli::project::choice;
use crate::cli::{completions, lookup};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The lease's name, its id, or the start of that [default: the project's]
    #[arg(add = completions::leases())]
    lease: String,
    /// A port in the sandbox, and the one here if that differs; 0:PORT picks a free one
    #[arg(value_name = "[LOCAL:]PORT")]
    ports: Vec<Ports>,
}

#[derive(Args)]
pub struct Publish {
    /// While the command runs, carry a port of this machine's loopback to this port in the sandbox
    #[arg(short, long, value_name = "[LOCAL:]PORT")]
    publish: Vec<Ports>,
}

/// The ports of `--publish`, which are ours but lead nowhere yet.
#[derive(Default)]
pub struct Published(Vec<Listener>);

impl Options {
    pub async fn run(mut self, global: &Global) -> Outcome {
        let (target, id, first) = match self.lease.parse::<Ports>() {
            Ok(_) if self.ports.is_empty() => choice::lease(global, None)
                .await
                .map(|(target, id)| (target, id, Some(self.lease)))?,
            Ok(_) => choice::lease_or_word(global, Some(self.lease)).await?,
            Err(problem) if self.ports.is_empty() => {
                return Err(refusal("no port is named", problem));
            }
            Err(_) => choice::lease(global, Some(self.lease))
                .await
                .map(|(target, id)| (target, id, None))?,
        };
        self.ports.splice(..0, first.and_then(|word| word.parse().ok()));
        refuse_repeats(&self.ports)?;
        let environment = &target.environment;
        let lease = &lookup::lease(environment, &id).await?;
        let direct = direct_ports(environment, lease, &self.ports).await?;
        let listeners = bind(self.ports.iter().filter(|ports| !direct.contains(ports)))?;
        let mut interrupts = Interrupts::catch()?;
        let all = direct.iter().copied().chain(listeners.iter().map(Listener::ports));
        if global.json {
            let all = all.map(|it| json!({ "localPort": it.local, "port": it.remote }));
            // On one line, since a reader can't wait for the end of the output.
            print::line(json!({ "lease": lease.id, "forwards": Vec::from_iter(all) }))?;
        } else {
            all.map(|ports| in_words(ports, &direct)).try_for_each(print::line)?;
        }
        if listeners.is_empty() {
            return Ok(0);
        }
        let mut forward = Forward::new(environment, lease, listeners);
        let failure = interrupts.unless(forward.serve()).await;
        interrupts.unless(forward.close()).await;
        failure.map_or(Ok(interrupts.status().unwrap_or(0)), |error| Err(error.into()))
    }
}

impl Publish {
    /// Takes the local ports, so that a busy one is refused before a sandbox is started.
    pub fn bind(&self) -> Result<Published> {
        Published::bind(&self.publish)
    }
}

impl Published {
    pub fn bind(ports: &[Ports]) -> Result<Self> {
        refuse_repeats(ports)?;
        bind(ports).map(Self)
    }

    /// Forwards the ports while `work` runs.
    pub async fn during<T>(
        self,
        environment: &Environment,
        lease: &Lease,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Self(mut listeners) = self;
        if listeners.is_empty() {
            return work.await;
        }
        let all: Vec<_> = listeners.iter().map(Listener::ports).collect();
        let direct = direct_ports(environment, lease, &all).await?;
        listeners.retain(|listener| !direct.contains(&listener.ports()));
        all.iter().for_each(|ports| print::note(in_words(*ports, &direct)));
        let mut forward = Forward::new(environment, lease, listeners);
        let mut interrupts = Interrupts::catch()?;
        let serve = async {
            let error = forward.serve().await;
            // The command fails with that by itself.
            if error.kind != ErrorKind::LeaseLost {
                print::warning(format!("no port is published any more: {error}"));
            }
            pending().await
        };
        let result = tokio::select! {
            result = work => result,
            never = serve => never,
        };
        interrupts.unless(forward.drain()).await;
        interrupts.unless(forward.close()).await;
        result
    }
}

fn refuse_repeats(all: &[Ports]) -> Result<()> {
    let is_repeated = |ports: &&Ports| all.iter().filter(|it| it.local == ports.local).count() > 1;
    match all.iter().filter(|ports| ports.local != 0).find(is_repeated) {
        Some(Ports { local, .. }) => Err(refusal(
            format!("port {local} of this machine is given twice"),
            "give each port its own, as LOCAL:PORT",
        )),
        None => Ok(()),
    }
}

fn bind<'a>(all: impl IntoIterator<Item = &'a Ports>) -> Result<Vec<Listener>> {
    all.into_iter().map(|ports| Ok(Listener::bind(*ports)?)).collect()
}

/// Those of `all` that need no forward. It fails if the others can't have one.
async fn direct_ports(
    environment: &Environment,
    lease: &Lease,
    all: &[Ports],
) -> Result<Vec<Ports>> {
    if !environment.describe().await?.can(capability::PORTS) {
        let error =
            Error::new(ErrorKind::Unsupported, "unsupported", "this bridge can't forward ports");
        return Err(error
            .with_hint("deploy the current bridge, which `host-harness init` writes")
            .into());
    }
    let view = environment.show(&lease.id).await?;
    refuse_ended(&view)?;
    if !shares_this_network(environment, &view) {
        return Ok(Vec::new());
    }
    let (direct, others): (Vec<Ports>, Vec<Ports>) =
        all.iter().partition(|ports| ports.local == ports.remote);
    match others.iter().find(|ports| all.iter().any(|it| it.remote == ports.local)) {
        Some(Ports { local, .. }) => Err(refusal(
            format!(
                "this sandbox shares this machine's network, so port {local} can't be both ends"
            ),
            "choose another local port, or start the sandbox with --network private",
        )),
        None => Ok(direct),
    }
}

fn in_words(ports: Ports, direct: &[Ports]) -> String {
    let Ports { local, remote } = ports;
    match direct.contains(&ports) {
        true => {
            format!("localhost:{local} needs no forward: the sandbox shares this machine's network")
        }
        false => format!("forwarding localhost:{local} to port {remote} of the sandbox"),
    }
}
