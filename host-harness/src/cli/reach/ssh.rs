//! `ssh-config`, and the proxy that its block has ssh start.

use std::path::{Path, absolute};

use anyhow::Result;
use host_harness::Config;
use host_harness::ssh::Server;
use host_worker::stdio;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::config_file::{self, TOKEN_VARIABLE};
use crate::cli::git::quoted;
use crate::cli::global::{Global, Outcome};
use crate::cli::print::{self, refusal};
use crate::cli::target::Target;
use crate::cli::{lookup, process};

/// There is no host key to check: ssh talks only to a process of its own, over a pipe.
const SETTINGS: &str = "    StrictHostKeyChecking no
    UserKnownHostsFile /dev/null
    GlobalKnownHostsFile /dev/null
    CanonicalizeHostname no
    ForwardAgent no
    ForwardX11 no
    LogLevel ERROR
";

pub fn print_config(global: &Global) -> Outcome {
    let mut words = vec![word(&process::program()?)?];
    if let Some(path) = &global.config {
        if !path.is_file() && (path.exists() || path.as_os_str() == "-") {
            return Err(refusal(
                format!("ssh can't read the config {} again later", path.display()),
                "save it in a file, and give --config that",
            ));
        }
        words.extend(["--config".into(), word(path)?]);
    }
    match config_file::of(global)? {
        // An editor may start ssh with other variables than this shell has.
        config if config.is_local() => {
            words.extend(["--state-dir".into(), word(&global.state_folder()?)?])
        }
        config => remark_on_token(&config),
    }
    if let Some(path) = &global.component {
        words.extend(["--component".into(), word(path)?]);
    }
    // `%h` would be in lower case, and a lease's name need not be.
    let proxy = format!("{} ssh-proxy -- '%n'", words.join(" "));
    let block = format!("Host *.sandbox\n    ProxyCommand {proxy}\n{SETTINGS}");
    match global.json {
        true => print::json(&json!({ "sshConfig": block })),
        false => print::bytes(block.as_bytes()),
    }
    .map(|()| 0)
}

fn remark_on_token(config: &Config) {
    if config.token() == std::env::var(TOKEN_VARIABLE).ok().as_deref() {
        let advice = format!("unless the config has it, ssh needs {TOKEN_VARIABLE} to be set");
        print::note(format!("the block holds no token: {advice}"));
    }
}

/// A path as one word of a `ProxyCommand`, which first ssh and then a shell expand.
fn word(path: &Path) -> Result<String> {
    let path = absolute(path)?;
    if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
        return Err(refusal(
            format!("the path {path:?} can't be written in ssh's config"),
            "use one that is UTF-8, and has no line break or other control character",
        ));
    }
    Ok(quoted(&path).replace('%', "%%"))
}

pub async fn proxy(global: &Global, host: &str) -> Outcome {
    // A terminal sends these to ssh's whole group, and it is for ssh to say when a session is over.
    let _ignored = (signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    let id = host.split_once('.').map_or(host, |(id, _)| id);
    let environment = &Target::open(global).await?.environment;
    let lease = lookup::lease(environment, id).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stream = tokio::io::join(stdio::stdin()?, stdio::stdout()?);
    Server::new(environment, &lease)?.serve(stream, async { _ = terminate.recv().await }).await?;
    Ok(0)
}
