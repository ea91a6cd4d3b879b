//! From a request and the config to what a bridge is asked for.

use bridge_wire::capability;
use bridge_wire::command::is_variable_name;
use bridge_wire::ids::{Generation, LeaseId, digest_of};
use bridge_wire::lease::{Keeping, Saving};
use bridge_wire::preview::USUAL_TTL_MS;
use bridge_wire::spec::{Network, Spec};

use crate::call::Call;
use crate::config::{AbsolutePath, Config, Flag};
use crate::error::{Error, Result};
use crate::mismatch::in_words;
use crate::types::grant::Order;
use crate::wit::{LeaseRequest, Purpose, Tenure, WhenIdle};
use crate::{capabilities, previews, secrets, snapshots};

/// The same call, with the request laid over its config.
pub fn narrowed<'a>(call: &Call<'a>, request: &LeaseRequest) -> Result<Call<'a>> {
    let mut call = call.clone();
    let config = &mut call.config;
    config.reuse_lease = Flag(config.reuse_lease.0 && request.may_share());
    if request.purpose == Purpose::Image {
        config.when_idle = Some(WhenIdle::Sleep);
        config.setup_script = None;
    }
    config.narrow(request)?;
    check_spec(config, &request.own_spec())?;
    Ok(call)
}

/// All but the previews, whose URLs depend on the bridge. The call has been [`narrowed`].
pub fn draft(call: &Call, request: &LeaseRequest) -> Result<Order> {
    let config = &call.config;
    let own = request.own_spec();
    let mut spec = Spec {
        instance_type: config.instance_type.as_ref().map(|size| size.as_str().into()),
        network: if config.enable_internet.0 { own.network } else { Some(Network::None) },
        image: own.image.or(config.image.clone().map(|image| image.0)),
        snapshot: config.snapshot.clone().map(|snapshot| snapshot.name),
        setup_script: config.setup_script.clone().map(|script| script.0),
        egress: config.egress(),
        disk_bytes: config.disk_bytes(),
        isolation: config.named_isolation(),
        reach: config.reach_ports.0.clone(),
        ..own
    };
    spec.secrets = secrets::take_from_spec(call, &mut spec)?;
    let saving = match config.when_idle {
        _ if request.is_login() => Saving::Never,
        Some(WhenIdle::End) => Saving::UnlessIdle,
        _ => Saving::Always,
    };
    let keeping = Keeping {
        reusable: config.reuse_lease.0 && request.may_share(),
        held: request.tenure == Tenure::Held,
        keep_alive: config.keep_alive.0,
        sleep_after_ms: config.sleep_after.millis(),
        sleeps: config.sleeps() && !request.is_login(),
        saving,
        has_history: config.history.0 && !request.is_login() && request.purpose != Purpose::Image,
        expires_at: request.expires_at,
        budget_nano_usd: config.budget_nano_usd(),
    };
    let token = config.bridge_auth_token.expose();
    let attempt = request.attempt_id.as_ref();
    let attempt = attempt.map(|id| Generation::derived(&[token, &call.environment_id, id]));
    Ok(Order {
        id: id_for(call, request, keeping.reusable, attempt.as_ref())?,
        attempt,
        name: request.name.clone(),
        run_id: request.run_id.clone(),
        agent_id: request.agent_id.clone(),
        cwd: workspace(call, request.cwd.as_deref())?,
        previews: Vec::new(),
        keeping,
        spec,
    })
}

/// A [`draft`] with the config's previews. Without any, or a snapshot's id, this costs no request.
pub async fn complete(call: &Call<'_>, request: &LeaseRequest) -> Result<Order> {
    let mut order = draft(call, request)?;
    snapshots::check_identity(call).await?;
    if !call.config.preview_ports.0.is_empty() {
        let bridge = capabilities::require(call, &[capability::PREVIEWS]).await?;
        for &port in &call.config.preview_ports.0 {
            order.previews.push(previews::propose(call, &bridge, port, USUAL_TTL_MS)?);
        }
    }
    Ok(order)
}

pub fn workspace(call: &Call, given: Option<&str>) -> Result<AbsolutePath> {
    match given.filter(|path| !path.trim().is_empty()) {
        Some(path) => AbsolutePath::parse(path).ok_or_else(|| {
            Error::invalid_request(format!(
                "the workspace {path:?} must be an absolute path without `..`"
            ))
        }),
        None => Ok(call.config.requested_cwd.clone()),
    }
}

fn id_for(
    call: &Call,
    request: &LeaseRequest,
    reusable: bool,
    attempt: Option<&Generation>,
) -> Result<LeaseId> {
    let normalize = call.config.normalize_id.0;
    let environment = &call.environment_id;
    match &request.name {
        Some(name) => name.parse().map_err(Error::invalid_request),
        None if !reusable => {
            let repeatable =
                attempt.and_then(|it| digest_of(&[it.as_str()]).first_chunk().copied());
            let mark = repeatable.unwrap_or_else(|| call.random());
            Ok(LeaseId::for_run(&request.run_id, mark, normalize))
        }
        None if environment.is_empty() => {
            Err(Error::invalid_request("a reusable lease needs an environment id"))
        }
        None => Ok(LeaseId::reusable(
            environment,
            request.workspace_id.as_deref(),
            request.agent_id.as_deref(),
            normalize,
        )),
    }
}

/// What is wrong with a spec whatever the bridge.
fn check_spec(config: &Config, spec: &Spec) -> Result<()> {
    let open = spec.network.filter(|network| *network != Network::None);
    if let Some(network) = open.filter(|_| !config.enable_internet.0) {
        let message = format!("{} was asked for, but the config closes it", in_words(network));
        return Err(Error::invalid_request(message)
            .with_hint("leave the network out, or use a config without `enableInternet: false`"));
    }
    if let Some(network) = spec.network.filter(|_| config.egress().is_some()) {
        let message = format!(
            "{} was asked for, but with allowed hosts or protected variables all traffic goes through the bridge",
            in_words(network)
        );
        return Err(Error::invalid_request(message).with_hint("leave the network out"));
    }
    // A bad name is not quoted, since it may be a value that has slipped.
    match spec.env.iter().all(|(name, value)| is_variable_name(name) && !value.contains('\0')) {
        true => Ok(()),
        false => {
            Err(Error::invalid_request("a variable has a bad name, or a NUL byte in its value")
                .with_hint("a name has only letters, digits and `_`, and no digit first"))
        }
    }
}
