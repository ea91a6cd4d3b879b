//! `exec`: a command in the project's own sandbox.

use std::path::PathBuf;

use clap::Args;
use host_harness::{Command, Sandbox};

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::project::network::Occasion;
use super::project::ready::Ready;
use super::project::site::Site;
use super::project::{sending, wanted};
use super::steps::Steps;
use super::target::Target;
use super::{config_file, reach, relay, session, shell, sync, terminal, values};

#[derive(Args)]
pub struct Exec {
    /// Go on sending your edits as you save them
    #[arg(short, long)]
    watch: bool,
    /// Run it on a terminal, as a shell is. Closing this one then leaves it running
    #[arg(short, long)]
    tty: bool,
    /// Give the command no input, and leave stdin unread
    #[arg(short = 'n', long, conflicts_with = "tty")]
    no_stdin: bool,
    /// End the command after this long, such as 30s [default: the config file's timeoutMs, else 24h]
    #[arg(long, value_name = "TIME", value_parser = values::millis)]
    timeout: Option<u64>,
    /// Afterwards merge what the sandbox changed under this path or glob, from the project's root
    #[arg(long, value_name = "PATH")]
    pull: Vec<PathBuf>,
    /// The program and its arguments [default: a shell]
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<String>,
    #[command(flatten)]
    options: wanted::Options,
}

impl Exec {
    pub async fn run(self, global: &Global) -> Outcome {
        let is_on_terminal = self.tty || self.argv.is_empty();
        if is_on_terminal {
            terminal::require("host-harness exec -- sh")?;
        }
        let site = &Site::find(global, config_file::of(global)?)?;
        let files = sync::Files::pulling(site.root(), &self.pull)?;
        let target = &Target::lasting(global, site.config.clone()).await?;
        let interrupts = &mut Interrupts::catch()?;
        let work = async {
            let ready =
                Ready::get(global, (site, target), self.options, Occasion::Command, interrupts)
                    .await?;
            let mut command = ready.place(match is_on_terminal {
                true => shell::command(self.argv, &[]),
                false => Command::new(self.argv),
            });
            command.timeout_ms =
                self.timeout.or(command.timeout_ms).or(Some(target.longest_command_ms()));
            let Ready { sandbox, view, publish, record, .. } = ready;
            drop(record);
            let steps = Steps::in_place(files, reach::Published::bind(&publish)?);
            let execute = async |sandbox: &Sandbox, command, interrupts: &mut Interrupts| {
                match is_on_terminal {
                    true => session::shell(sandbox, command, interrupts).await,
                    false => {
                        relay::execute(sandbox, &command, (!self.no_stdin, global.json), interrupts)
                            .await
                    }
                }
            };
            let running = steps.take_in(&sandbox, &view, command, execute, interrupts);
            match self.watch {
                true => sending::watching(&sandbox, site.root(), running).await?,
                false => running.await,
            }
        };
        let outcome = work.await;
        interrupts.status().map_or(outcome, Ok)
    }
}
