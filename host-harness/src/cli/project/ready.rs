//! The steps that get a project's sandbox ready for a command.

use anyhow::Result;
use bridge_wire::history::STARTING_SCRIPT;
use host_harness::forward::Ports;
use host_harness::{Command, LeaseView, Sandbox};

use super::network::{self, Occasion};
pub use super::opening::live;
use super::record::Held;
use super::site::Site;
use super::wanted::{Options, Wanted};
use super::{opening, sending, services, setup, trust};
use crate::cli::global::Global;
use crate::cli::interrupts::Interrupts;
use crate::cli::print::refusal;
use crate::cli::target::Target;

/// What the sandbox's own profile adds to `PATH` stays, after the toolchains.
const TOOLS_FIRST: &str = r#"PATH=$TOOLS_PATH:$PATH; unset TOOLS_PATH; exec "$@""#;

pub struct Ready {
    pub sandbox: Sandbox,
    pub view: LeaseView,
    /// Other commands wait for as long as this is held.
    pub record: Held,
    pub publish: Vec<Ports>,
    variables: Vec<(String, String)>,
    cwd: String,
    /// The variables that lead to this terminal's toolchains, and whether the sandbox has just those.
    tools: (Vec<(String, String)>, bool),
}

impl Ready {
    pub async fn get(
        global: &Global,
        (site, target): (&Site, &Target),
        options: Options,
        occasion: Occasion<'_>,
        interrupts: &mut Interrupts,
    ) -> Result<Self> {
        let environment = &target.environment;
        trust::require(&site.project, &site.file)?;
        let publish = options.publish_for(site)?;
        let cwd = site.project.inside.to_str().map(String::from).ok_or_else(|| {
            refusal("the name of this folder is not UTF-8", "run the command in a folder above it")
        })?;
        let mut record = interrupts.or_fail(site.hold()).await??;
        let found = interrupts.or_fail(opening::live(environment, &record)).await??;
        let image = found.as_ref().and_then(|view| view.spec.image.as_deref());
        let wanted = Wanted::of(global, (&site.file, options), image, target.is_local)?;
        let mut view =
            opening::open((site, target), &wanted, (&mut record, found), interrupts).await?;
        trust::refuse_unconfined(&site.file, view.isolation)?;
        let sandbox = Sandbox::of(environment, view.lease.clone());

        network::set(environment, (&mut view, &mut record), &wanted, occasion).await?;
        sending::send(&sandbox, site.root(), &mut record, interrupts).await?;
        let variables = &wanted.lasting_variables;
        if let Some(script) = &site.file.setup {
            let digest = Some(setup::digest(script, site.root()).await?);
            if digest != record.setup {
                record.setup = None;
                record.save()?;
                network::set(environment, (&mut view, &mut record), &wanted, Occasion::Setup)
                    .await?;
                let ran = setup::run(&sandbox, script, variables, interrupts).await;
                network::set(environment, (&mut view, &mut record), &wanted, occasion).await?;
                record.setup = ran.map(|()| digest)?;
                record.save()?;
            }
        }
        let starting = services::keep_running(&sandbox, &view, &site.file.services, variables);
        interrupts.or_fail(starting).await??;
        let is_as_made = record.tools == wanted.tools_digest();
        let tools = (wanted.request.spec.env, is_as_made);
        Ok(Self { sandbox, view, record, publish, variables: wanted.variables, cwd, tools })
    }

    /// Gives a command the project's variables, this terminal's toolchains, and the folder that stands for the current one.
    pub fn place(&self, mut command: Command) -> Command {
        command.cwd = Some(self.cwd.clone());
        let (tools, is_as_made) = &self.tools;
        let is_chosen = self.variables.iter().any(|(name, _)| name == "PATH");
        // A shell is found again by its arguments, which must be the same from any terminal.
        if !tools.is_empty() && !is_chosen && (!is_as_made || command.terminal.is_some()) {
            command.argv.splice(..0, ["sh", "-c", TOOLS_FIRST, STARTING_SCRIPT].map(String::from));
            let named = |name: &str| if name == "PATH" { "TOOLS_PATH" } else { name }.to_owned();
            command.env.extend(tools.iter().map(|(name, value)| (named(name), value.clone())));
        }
        command.env.extend(self.variables.iter().cloned());
        command
    }
}
