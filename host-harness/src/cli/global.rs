//! The options that every subcommand takes, and what every subcommand gives.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Command, FromArgMatches, ValueEnum};
use host_harness::Provider;

use super::print::refusal;

pub const ISOLATION_VARIABLE: &str = "HOST_HARNESS_ISOLATION";

/// What a subcommand gives: its exit status, or an error to print.
pub type Outcome = Result<u8>;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The environment's config, as JSON. The token may come from BRIDGE_AUTH_TOKEN instead
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Act for this company of the host's, whose snapshots are its own
    #[arg(long, global = true, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub company: Option<String>,
    /// Where the local bridge keeps its leases [default: ~/.local/state/host-harness]
    #[arg(long, global = true, value_name = "DIR", env = "HOST_HARNESS_STATE_DIR")]
    pub state_dir: Option<PathBuf>,
    /// How the local bridge isolates a sandbox
    #[arg(long, global = true, value_enum, default_value_t, env = ISOLATION_VARIABLE)]
    pub isolation: Isolation,
    /// Load this component in place of the built-in one
    #[arg(long, global = true, value_name = "FILE")]
    pub component: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Isolation {
    /// With bubblewrap if it works here
    #[default]
    Auto,
    /// With bubblewrap, or not at all
    Bubblewrap,
    /// A private folder, and nothing more
    None,
}

impl Global {
    /// The options as the environment's variables set them, with these two laid over.
    pub fn from_variables_and(config: Option<PathBuf>, state_dir: Option<PathBuf>) -> Result<Self> {
        let matches = Self::augment_args(Command::new("")).try_get_matches_from([""])?;
        let usual = Self::from_arg_matches(&matches)?;
        Ok(Self { config, state_dir: state_dir.or(usual.state_dir), ..usual })
    }

    pub fn provider(&self) -> host_harness::Result<Provider> {
        // It is never dropped: the process's exit frees it sooner than taking it apart would.
        static LOADED: OnceLock<host_harness::Result<Provider>> = OnceLock::new();
        let load = || self.component.as_deref().map_or_else(Provider::builtin, Provider::from_file);
        LOADED.get_or_init(load).clone()
    }

    /// Where the local bridge keeps its leases.
    pub fn state_folder(&self) -> Result<PathBuf> {
        let variable =
            |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let usual = || {
            Some(
                variable("XDG_STATE_HOME")
                    .or_else(|| Some(variable("HOME")?.join(".local/state")))?
                    .join("host-harness"),
            )
        };
        let folder = self.state_dir.clone().or_else(usual).ok_or_else(|| {
            refusal("there is no HOME to keep leases in", "name a folder with --state-dir")
        })?;
        Ok(std::path::absolute(folder)?)
    }
}
