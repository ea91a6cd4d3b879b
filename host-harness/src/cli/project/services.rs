//! A project's services: each runs as `sandbox.toml` has it, and no other does.

use std::time::{Duration, Instant};

use anyhow::Result;
use host_harness::words::status_in_words;
use host_harness::{Command, Control, LeaseView, Sandbox};

use super::file::Service;
use crate::cli::command_ids::{self, SERVICE};
use crate::cli::print::{self, refusal};
use crate::cli::progress;

/// How long a service has to open its port, or to stop.
const PATIENCE: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub async fn keep_running(
    sandbox: &Sandbox,
    view: &LeaseView,
    services: &[Service],
    variables: &[(String, String)],
) -> Result<()> {
    let environment = sandbox.environment();
    let stem = |service: &Service| {
        let variables = variables.iter().flat_map(|(name, value)| [name, value]);
        command_ids::stem(SERVICE, &service.name, variables.chain([&service.run]))
    };
    for command in view.running_commands() {
        let is_a_service =
            command_ids::kind_and_name(&command.id).is_some_and(|it| it.0 == SERVICE);
        if is_a_service && !services.iter().any(|it| command.id.starts_with(&stem(it))) {
            environment.signal(sandbox.lease(), &command.id, &Control::Cancel).await?;
            let has_stopped =
                |view: &LeaseView| view.running_commands().all(|it| it.id != command.id);
            progress::during("stopping a service", until(sandbox, has_stopped)).await?;
        }
    }
    let mut awaited = Vec::new();
    for service in services {
        let Service { name, run, port } = service;
        let stem = stem(service);
        let last = view.commands.iter().rfind(|command| command.id.starts_with(&stem));
        let id = match last.map(|command| (command, &command.status)) {
            Some((running, None)) => running.id.clone(),
            ended => {
                if let Some((_, Some(status))) = ended {
                    let status = status_in_words(status);
                    print::warning(format!(
                        "the service {name} has stopped ({status}), and starts again"
                    ));
                }
                let id = command_ids::new(&stem)?;
                let mut command = Command::best_shell(["-c", run.as_str()]);
                command.env = variables.into();
                command.control_traffic = true;
                environment.start(sandbox.lease(), &id, &command).await?;
                id
            }
        };
        let is_new = last.is_none_or(|last| last.id != id);
        awaited
            .extend(port.filter(|it| is_new || !view.ports.contains(it)).map(|it| (name, id, it)));
    }
    for (name, id, port) in awaited {
        progress::during(&format!("waiting for {name}"), wait_for(sandbox, (name, &id), port))
            .await?;
    }
    Ok(())
}

async fn wait_for(sandbox: &Sandbox, (name, id): (&str, &str), port: u16) -> Result<()> {
    let runs = |view: &LeaseView| view.running_commands().any(|command| command.id == id);
    let view = until(sandbox, |view| !runs(view) || view.ports.contains(&port)).await?;
    let problem = match runs(&view) {
        true if view.ports.contains(&port) => return Ok(()),
        true => format!("has not opened port {port} in {} s", PATIENCE.as_secs()),
        false => format!("ended before it opened port {port}"),
    };
    let hint = format!("`host-harness logs {name}` has its output; it must stay in the foreground");
    Err(refusal(format!("the service {name} {problem}"), hint))
}

/// The first view that `is_done` accepts, or the last when patience has run out.
async fn until(sandbox: &Sandbox, is_done: impl Fn(&LeaseView) -> bool) -> Result<LeaseView> {
    let began = Instant::now();
    loop {
        let view = sandbox.environment().show(sandbox.id()).await?;
        if is_done(&view) || began.elapsed() > PATIENCE {
            return Ok(view);
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}
