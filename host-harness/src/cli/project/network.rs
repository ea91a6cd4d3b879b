//! The allow-list of a project's sandbox. What a person has added to it by hand stays.

use std::collections::BTreeSet;

use anyhow::Result;
use bridge_wire::egress::parse_hosts;
use host_harness::{Environment, LeaseRequest, LeaseView};

use super::record::Held;
use super::trust::REGISTRIES;
use super::wanted::Wanted;
use crate::cli::acquiring;
use crate::cli::print::refusal;

pub const ANY_HOST: &str = "*";

type Hosts = BTreeSet<String>;

/// What the network is being set for.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Command,
    /// It may reach the registries until the next occasion.
    Setup,
    /// With the hosts of its model. The network then stays closed, since what an agent has left
    /// behind runs with later commands.
    Agent(&'a [String]),
}

pub fn hosts_in(entries: &[String]) -> Result<Hosts> {
    let hint = "give a host, such as example.com, *.example.com or example.com:8443, or a group";
    let hosts = parse_hosts(&entries.join("\n")).map_err(|fault| refusal(fault, hint))?;
    if hosts.is_empty() && !entries.is_empty() {
        return Err(refusal("--allow-host names no host", hint));
    }
    Ok(hosts.iter().map(ToString::to_string).collect())
}

/// It asks nothing of the bridge if the list is as it should be.
pub(super) async fn set(
    environment: &Environment,
    (view, record): (&mut LeaseView, &mut Held),
    wanted: &Wanted,
    occasion: Occasion<'_>,
) -> Result<()> {
    let registries = || hosts_in(&[REGISTRIES.into()]);
    let listed = hosts_in(&wanted.listed_hosts)?;
    let added = hosts_in(&wanted.added_hosts)?;
    let mut lasting = record.lasting_hosts.clone().map(Hosts::from_iter);
    if let Occasion::Agent(models) = occasion {
        let usual = &registries()? | &hosts_in(models)?;
        lasting.get_or_insert_default().extend(within_config(environment, usual).await);
    } else if !added.is_empty() {
        lasting.get_or_insert_default();
    }
    let protected = view.spec.protected.iter().flat_map(|(_, hosts)| hosts.clone());
    let reached = view.spec.reach.iter().map(|port| format!("localhost:{port}"));
    let of_spec = Hosts::from_iter(protected.chain(reached));
    let mut ours = (lasting.is_some() || !listed.is_empty())
        .then(|| &(&listed | &of_spec) | &lasting.clone().unwrap_or_default());
    if let (Occasion::Setup, Some(ours)) = (occasion, &mut ours) {
        ours.extend(within_config(environment, registries()?).await);
    }

    let before = record.hosts.clone().map(Hosts::from_iter);
    let is_for_agent = matches!(occasion, Occasion::Agent(_));
    let now = view.spec.allowed_hosts.clone().map(Hosts::from_iter);
    let is_as_left = ours == before && now.is_some() == before.is_some();
    if ours.is_none() && before.is_none() || is_as_left && added.is_empty() && !is_for_agent {
        return Ok(());
    }
    ask_config(environment, &(&listed | &added)).await?;
    let mut by_hand = &now.clone().unwrap_or_default() - &before.clone().unwrap_or_default();
    if before.is_none() && !listed.is_empty() {
        by_hand.clear();
    } else if before.is_none() || is_for_agent {
        by_hand.remove(ANY_HOST);
    }
    let base = match ours.clone() {
        Some(ours) => ours,
        None => &within_config(environment, [ANY_HOST.into()].into()).await | &of_spec,
    };
    let list = &(&base | &by_hand) | &added;
    if now.as_ref() != Some(&list) {
        let changed = environment.change_network(&view.lease, &Vec::from_iter(list), true).await?;
        view.spec.allowed_hosts = Some(changed.allowed_hosts);
    }
    record.hosts = ours.map(Vec::from_iter);
    record.lasting_hosts = lasting.map(Vec::from_iter);
    record.save()
}

/// A change to a live lease's list is not held to the config by the plugin, as an acquire is.
async fn ask_config(environment: &Environment, hosts: &Hosts) -> Result<()> {
    let mut request = LeaseRequest::by_hand(acquiring::RUN);
    request.spec.allowed_hosts = (!hosts.is_empty()).then(|| hosts.iter().cloned().collect());
    Ok(environment.assess(&request).await.map(drop)?)
}

async fn within_config(environment: &Environment, hosts: Hosts) -> Hosts {
    if ask_config(environment, &hosts).await.is_ok() {
        return hosts;
    }
    let mut allowed = Hosts::new();
    for host in hosts {
        let is_allowed = ask_config(environment, &[host.clone()].into()).await.is_ok();
        allowed.extend(is_allowed.then_some(host));
    }
    allowed
}
