//! The rules between a config's keys.

use serde_json::{Map, Value};

use super::settings::Config;
use super::values::{is_header_text, trim};

/// The keys, of which the first is blamed, and the rest of a sentence that begins with it.
type Remark = ([&'static str; 2], String);

fn that_apply(remarks: &[(bool, [&'static str; 2], &str)]) -> Vec<Remark> {
    remarks.iter().filter(|it| it.0).map(|&(_, keys, rest)| (keys, rest.to_owned())).collect()
}

/// The rules that `config` breaks.
pub fn broken(config: &Config, given: &Map<String, Value>) -> Vec<Remark> {
    let blank_session =
        given.get("sessionId").and_then(Value::as_str).is_some_and(|id| trim(id).is_empty());
    let id = &config.access_client_id;
    let secret = &config.access_client_secret;
    let closed = !config.enable_internet.0;
    let too_many = config.egress().and_then(|egress| egress.check().err());
    let lacks_domain = !config.bridge_base_url.is_loopback && config.preview_domain().is_none();
    that_apply(&[
        (
            config.reuse_lease.0 && !config.keep_alive.0 && !config.sleeps(),
            ["reuseLease", "keepAlive"],
            "requires keepAlive or whenIdle \"sleep\", or an idle sandbox would end and lose its files: set whenIdle to sleep, turn on keepAlive, or turn off reuseLease",
        ),
        (
            closed && !config.allowed_hosts.hosts.is_empty(),
            ["allowedHosts", "enableInternet"],
            "can't be used with enableInternet off, which allows no host at all: turn enableInternet on, and the list closes everything else",
        ),
        (
            closed && !config.protected_variables.0.is_empty(),
            ["protectedVariables", "enableInternet"],
            "can't be used with enableInternet off, which allows no host at all: turn enableInternet on, and list the variables' hosts in allowedHosts",
        ),
        (
            closed && !config.reach_ports.0.is_empty(),
            ["reachPorts", "enableInternet"],
            "can't be used with enableInternet off, which allows no port at all: turn enableInternet on, and list localhost:PORT in allowedHosts, which closes everything else",
        ),
        (
            too_many.is_some(),
            ["protectedVariables", "allowedHosts"],
            &format!("is too long: {}", too_many.as_deref().unwrap_or_default()),
        ),
        (
            !config.preview_ports.0.is_empty() && lacks_domain,
            ["previewHostname", "bridgeBaseUrl"],
            "is required with previewPorts: enter a domain whose subdomains reach the bridge Worker, such as example-previews.com, or empty previewPorts",
        ),
        (
            !config.install_agents.0 && !config.agent_versions.0.is_empty(),
            ["agentVersions", "installAgents"],
            "can't be used with installAgents off: turn that on, or empty this list",
        ),
        (
            blank_session && config.session_strategy.is_named(),
            ["sessionId", "sessionStrategy"],
            "must not be blank when sessionStrategy is named: enter a name, such as evermore",
        ),
        (
            id.is_some() && secret.is_none(),
            ["accessClientSecret", "accessClientId"],
            "is required with accessClientId: enter both halves of the service token, or neither",
        ),
        (
            id.is_none() && secret.is_some(),
            ["accessClientId", "accessClientSecret"],
            "is required with accessClientSecret: enter both halves of the service token, or neither",
        ),
        (
            id.as_ref().is_some_and(|id| !is_header_text(&id.0)),
            ["accessClientId"; 2],
            "must be plain ASCII; copy it again",
        ),
    ])
}

/// What is allowed, and will not do what its author is likely to expect.
pub fn doubts(config: &Config) -> Vec<Remark> {
    let is_warm = config.runner_lifecycle_mode.as_ref().is_some_and(|it| it.as_str() == "warm");
    let reuses = config.reuse_lease.0;
    that_apply(&[
        (
            reuses && !is_warm,
            ["reuseLease", "runnerLifecycleMode"],
            "reuses nothing on an ordinary project issue, where the host gives each run a new workspace: set runnerLifecycleMode to warm, unless your projects use isolated workspaces",
        ),
        (
            is_warm && !reuses,
            ["runnerLifecycleMode", "reuseLease"],
            "warm keeps no sandbox between runs without reuseLease: turn that on too",
        ),
        (
            is_warm && reuses && !config.sleeps(),
            ["whenIdle", "runnerLifecycleMode"],
            "is not sleep, so a warm run's sandbox bills until its issue is closed: set it to sleep",
        ),
        (
            config.preview_hostname.is_some() && config.preview_domain().is_none(),
            ["previewHostname"; 2],
            "is not a domain such as example-previews.com, so previews will be refused",
        ),
    ])
}
