//! The exports of `ports` and `egress`, and their types.

use std::mem::ManuallyDrop;

use bridge_wire::egress::{HostPattern, NetworkReport, suggest};
use bridge_wire::ingress::Certificate;
use bridge_wire::preview::Preview;

use super::calls::{Reply, run, run_on};
use super::console::HostConsole;
use super::exports::Provider;
use crate::wit::{self, live, types};
use crate::{connections, ingress, network, previews};

impl wit::ports::Guest for Provider {
    fn connect(
        call: types::Call,
        lease: types::Lease,
        port: u16,
        console: live::Console,
    ) -> Reply<()> {
        joined(console, |console| {
            run_on(call, lease, async |call, lease| {
                connections::connect(call, lease, port, console).await
            })
        })
    }

    fn sftp(call: types::Call, lease: types::Lease, console: live::Console) -> Reply<()> {
        joined(console, |console| {
            run_on(call, lease, async |call, lease| connections::sftp(call, lease, console).await)
        })
    }

    fn expose(
        call: types::Call,
        lease: types::Lease,
        port: u16,
        ttl_ms: Option<u64>,
    ) -> Reply<wit::ports::Preview> {
        let Preview { port, url, expires_at } = run_on(call, lease, async |call, lease| {
            previews::expose(call, lease, port, ttl_ms).await
        })?;
        Ok(wit::ports::Preview { port, url: url.unwrap_or_default(), expires_at })
    }

    fn revoke(call: types::Call, lease: types::Lease, port: u16) -> Reply<()> {
        run_on(call, lease, async |call, lease| previews::revoke(call, lease, port).await)
    }

    fn open_ingress(
        call: types::Call,
        lease: types::Lease,
        port: u16,
    ) -> Reply<wit::ports::Ingress> {
        run_on(call, lease, async |call, lease| ingress::open(call, lease, port).await)
    }

    fn ingress_certificate(call: types::Call) -> Reply<Option<Certificate>> {
        run(call, async |call| ingress::certificate(call).await)
    }

    fn sample_url(call: types::Call) -> Reply<String> {
        run(call, async |call| previews::sample_url(call).await)
    }
}

/// To drop stdout says that the other side has ended cleanly, so after a failure it is left open.
fn joined(host: live::Console, work: impl FnOnce(&HostConsole) -> Reply<()>) -> Reply<()> {
    let host = ManuallyDrop::new(host);
    let console = ManuallyDrop::new(HostConsole::new(&host));
    work(&console)?;
    drop(ManuallyDrop::into_inner(console));
    drop(ManuallyDrop::into_inner(host));
    Ok(())
}

impl wit::egress::Guest for Provider {
    fn show(call: types::Call, lease: types::Lease) -> Reply<wit::egress::Traffic> {
        run_on(call, lease, async |call, lease| network::show(call, lease).await).map(Into::into)
    }

    fn change(
        call: types::Call,
        lease: types::Lease,
        allow: Vec<String>,
        close: bool,
    ) -> Reply<wit::egress::Traffic> {
        run_on(call, lease, async |call, lease| network::change(call, lease, &allow, close).await)
            .map(Into::into)
    }

    fn protect(
        call: types::Call,
        lease: types::Lease,
        variables: Vec<(String, Vec<String>)>,
    ) -> Reply<()> {
        run_on(call, lease, async |call, lease| network::protect(call, lease, variables).await)
    }
}

pub(super) fn texts(hosts: &[HostPattern]) -> Vec<String> {
    hosts.iter().map(ToString::to_string).collect()
}

impl From<NetworkReport> for wit::egress::Traffic {
    fn from(NetworkReport { egress, asked, unlisted }: NetworkReport) -> Self {
        Self {
            allowed_hosts: texts(&egress.allowed_hosts),
            protected: egress
                .protected
                .iter()
                .map(|(name, hosts)| (name.clone(), texts(hosts)))
                .collect(),
            suggested: suggest(&asked),
            asked,
            unlisted,
        }
    }
}
