//! The options that every subcommand takes, and what every subcommand gives.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Command, FromArgMatches, ValueEnum};
use host_harness::Provider;

use super::print::refusal;

const STATE_VARIABLE: &str = "HOST_HARNESS_STATE_DIR";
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
    #[arg(long, global = true, value_name = "DIR", env = STATE_VARIABLE)]
    pub state_dir: Option<PathBuf>,
    /// How a new sandbox is confined, unless it is in an image. For `bridge`, the usual way
    #[arg(long, global = true, value_enum, default_value_t, env = ISOLATION_VARIABLE)]
    pub isolation: Isolation,
    /// Load this component in place of the built-in one
    #[arg(long, global = true, value_name = "FILE")]
    pub component: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Isolation {
    /// The bridge's usual way: bubblewrap if it works, else Landlock, else no sandbox is started
    #[default]
    Auto,
    /// With bubblewrap and seccomp: files, processes and a network of its own
    Bubblewrap,
    /// With Landlock and seccomp, which need no namespaces: this machine's paths and ports
    Landlock,
    /// Not at all: commands can do whatever you can
    None,
}

impl Isolation {
    /// As a lease's spec has it.
    pub fn for_lease(self) -> Option<host_harness::Isolation> {
        match self {
            Self::Auto => None,
            Self::Bubblewrap => Some(host_harness::Isolation::Bubblewrap),
            Self::Landlock => Some(host_harness::Isolation::Landlock),
            Self::None => Some(host_harness::Isolation::None),
        }
    }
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
        self.state_folder_by(|name| std::env::var_os(name))
    }

    /// The same, for a process that has these variables.
    pub fn state_folder_by(&self, variable: impl Fn(&str) -> Option<OsString>) -> Result<PathBuf> {
        let path = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let usual = || {
            let states =
                path("XDG_STATE_HOME").or_else(|| Some(path("HOME")?.join(".local/state")));
            Some(states?.join("host-harness"))
        };
        let folder = self.state_dir.clone().or_else(|| path(STATE_VARIABLE)).or_else(usual);
        let folder = folder.ok_or_else(|| {
            refusal("there is no HOME to keep leases in", "name a folder with --state-dir")
        })?;
        Ok(std::path::absolute(folder)?)
    }
}
