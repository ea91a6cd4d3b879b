//! Checks an acquire, and shortens what is only shown.

use bridge_wire::command::{Directory, check_variables};
use bridge_wire::egress::Egress;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::{Acquire, Owner};
use bridge_wire::preview::{self, Expose, LONGEST_TTL_MS, MOST_PREVIEWS};
use bridge_wire::runner::KEY_VARIABLE;
use bridge_wire::snapshot::MOST_SCRIPT_BYTES;
use bridge_wire::spec::{Network, Spec};

/// How much is kept of each name that is only shown.
const MOST_CHARACTERS: usize = 200;
/// A spec is stored, and is part of every reply about its lease.
const MOST_SPEC_BYTES: usize = 256 << 10;
const MOST_REACHED: usize = 64;

pub fn checked(mut acquire: Acquire) -> Result<Acquire, ErrorBody> {
    Directory::check(&acquire.cwd).map_err(ErrorBody::invalid)?;
    if acquire.keeping.sleep_after_ms == 0 && !acquire.keeping.keep_alive {
        return Err(ErrorBody::invalid("sleepAfterMs must be at least 1, unless keepAlive is set"));
    }
    check_spec(&acquire.spec).map_err(ErrorBody::invalid)?;
    check_terms(&acquire).map_err(ErrorBody::invalid)?;
    let spec = &mut acquire.spec;
    if spec.egress.is_some() && spec.network.is_some_and(|it| it != Network::Private) {
        return Err(ErrorBody::invalid("a sandbox with allowed hosts has a private network")
            .with_hint("leave the network out, or the allowed hosts and protected variables"));
    }
    if let (Some(port), Some(Network::None)) = (spec.reach.first(), spec.network) {
        return Err(ErrorBody::invalid("a sandbox with no network reaches no port").with_hint(
            format!("`--allow-host localhost:{port}` opens that port, and closes all else"),
        ));
    }
    let Owner { client, company_id, environment_id, run_id, issue_id, agent_id } =
        &mut acquire.owner;
    let owner = [client, company_id, environment_id, run_id, issue_id, agent_id];
    for text in owner.into_iter().chain([&mut acquire.name, &mut spec.instance_type]).flatten() {
        *text = shortened(text);
    }
    Ok(acquire)
}

pub fn shortened(text: &str) -> String {
    format!("{text:.MOST_CHARACTERS$}")
}

fn check_terms(Acquire { keeping, previews, spec, .. }: &Acquire) -> Result<(), String> {
    if spec.fork_of.clone().is_some_and(|source| keeping.reusable || *spec != Spec::fork_of(source))
    {
        return Err("a fork is not reusable, and has its source's spec and network".into());
    }
    if keeping.budget_nano_usd == Some(0) {
        return Err("a budget must be above zero".into());
    }
    if previews.len() > MOST_PREVIEWS {
        return Err(format!("a lease may have {MOST_PREVIEWS} previews"));
    }
    previews.iter().try_for_each(check_preview)
}

pub fn check_preview(Expose { port, token, url, ttl_ms }: &Expose) -> Result<(), String> {
    preview::check_port(*port)?;
    if !(1..=LONGEST_TTL_MS).contains(ttl_ms) {
        return Err("a preview must last from a millisecond to 7 days".into());
    }
    let is_plain = url.len() <= 300 && url.chars().all(|c| c.is_ascii_graphic());
    match is_plain && preview::parse_url(url) == Some((*port, token.clone())) {
        true => Ok(()),
        false => Err("a preview's host name must begin with its port and token".into()),
    }
}

fn check_spec(spec: &Spec) -> Result<(), String> {
    if serde_json::json!(spec).to_string().len() > MOST_SPEC_BYTES {
        return Err(format!(
            "the spec, with its variables and secrets, is over the limit of {MOST_SPEC_BYTES} bytes"
        ));
    }
    check_variables(&spec.env)?;
    spec.egress.iter().try_for_each(Egress::check)?;
    let is_protected =
        |name| spec.egress.as_ref().is_some_and(|it| it.protected.contains_key(name));
    if let Some(secret) = spec.secrets.iter().find(|secret| !is_protected(&secret.name)) {
        return Err(format!("{:.80} has a secret, but is not a protected variable", secret.name));
    }
    let mut scripts = spec.setup_script.iter().chain(spec.preinstall.iter().map(|it| &it.script));
    if scripts.any(|it| it.len() > MOST_SCRIPT_BYTES || it.contains('\0')) {
        return Err(format!("a set-up script must be text, of at most {MOST_SCRIPT_BYTES} bytes"));
    }
    if spec.env.contains_key(KEY_VARIABLE) {
        return Err(format!("the variable {KEY_VARIABLE} is the bridge's own; leave it out"));
    }
    if [spec.memory_bytes, spec.disk_bytes].contains(&Some(0)) || spec.milli_cpus == Some(0) {
        return Err("a limit on memory, disk or CPUs must be above zero".into());
    }
    if spec.reach.contains(&0) || spec.reach.len() > MOST_REACHED {
        return Err(format!("a sandbox may reach {MOST_REACHED} ports, each from 1 to 65535"));
    }
    spec.mounts
        .iter()
        .flat_map(|mount| [&mount.host, &mount.inside])
        .try_for_each(|path| Directory::check(path))
}
