//! The options that stand for keys of the config: how long a sandbox lasts, and what it may reach.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bridge_wire::command::is_variable_name;
use bridge_wire::egress::{HostPattern, parse_hosts, parse_protected};
use bridge_wire::ids::SnapshotName;
use bridge_wire::snapshot::MOST_SCRIPT_BYTES;
use clap::{Args, ValueEnum};
use host_harness::{LeaseRequest, WhenIdle};

use crate::cli::print::refusal;
use crate::cli::{completions, text_file, values};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Choice {
    /// It ends, and its files go
    End,
    /// It keeps its files and stops, until the next command wakes it
    Sleep,
}

#[derive(Args)]
#[command(next_help_heading = "How long it lasts")]
pub struct Lifetime {
    /// What becomes of the sandbox when it is idle [default: it sleeps]. With `sleep`, one that
    /// `run` or `shell` made is also left asleep afterwards
    #[arg(long, value_name = "WHAT")]
    when_idle: Option<Choice>,
    /// How long it may be idle first, such as 10m
    #[arg(long, value_name = "TIME", value_parser = values::whole_seconds)]
    sleep_after: Option<u64>,
    /// Stop it once it has cost this many US dollars at Cloudflare's prices with busy CPUs, such as 0.50
    #[arg(long, value_name = "USD", value_parser = values::nano_usd)]
    budget: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "What it starts with, and may reach")]
pub struct Bounds {
    /// Start with the files of this snapshot
    #[arg(long, value_name = "NAME", add = completions::snapshots())]
    from: Option<SnapshotName>,
    /// Start with the result of this shell script, which is run once and kept
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// Close the network to all but this host, such as example.com, *.example.com or npm
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Give commands a placeholder for this variable, and send its value from here to these hosts alone
    // Read later, since clap would quote a key that was typed in place of the hosts.
    #[arg(long, value_name = "NAME=HOST[,HOST]")]
    secret: Vec<String>,
    #[command(flatten)]
    lifetime: Lifetime,
}

impl Lifetime {
    pub fn add_to(&self, request: &mut LeaseRequest) {
        request.when_idle = self.when_idle.map(|choice| match choice {
            Choice::End => WhenIdle::End,
            Choice::Sleep => WhenIdle::Sleep,
        });
        request.sleep_after_ms = self.sleep_after;
        request.budget_nano_usd = self.budget;
    }
}

impl Bounds {
    /// The first option given that only a new lease can take.
    pub fn only_for_new_lease(&self) -> Option<&'static str> {
        let options = [
            ("--from", self.from.is_some()),
            ("--setup", self.setup.is_some()),
            ("--allow-host", !self.allow_host.is_empty()),
            ("--when-idle", self.lifetime.when_idle.is_some()),
            ("--sleep-after", self.lifetime.sleep_after.is_some()),
        ];
        options.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    /// Gives each secret's name and value.
    pub fn add_to(&self, request: &mut LeaseRequest) -> Result<Vec<(String, String)>> {
        self.lifetime.add_to(request);
        let spec = &mut request.spec;
        spec.snapshot = self.from.as_ref().map(SnapshotName::to_string);
        spec.setup_script = self.setup.as_deref().map(script).transpose()?;
        if !self.allow_host.is_empty() {
            spec.allowed_hosts = Some(texts(&hosts(&self.allow_host)?));
        }
        for entry in &self.secret {
            spec.protected.extend(secret(entry)?.into_iter().map(|(name, it)| (name, texts(&it))));
        }
        spec.protected.iter().map(|(name, _)| Ok((name.clone(), value_of(name)?))).collect()
    }
}

fn texts(hosts: &[HostPattern]) -> Vec<String> {
    hosts.iter().map(HostPattern::to_string).collect()
}

fn hosts(entries: &[String]) -> Result<Vec<HostPattern>> {
    let hint = "give a host, such as example.com, *.example.com or example.com:8443, or a group";
    match parse_hosts(&entries.join("\n")) {
        // It is likely a variable that was not set, and must not pass for no list at all.
        Ok(hosts) if hosts.is_empty() => Err(refusal("--allow-host names no host", hint)),
        parsed => parsed.map_err(|fault| refusal(format!("--allow-host: {fault}"), hint)),
    }
}

fn secret(entry: &str) -> Result<Vec<(String, Vec<HostPattern>)>> {
    // A bare word that names no variable here may be the key itself, which the parser won't quote.
    if is_variable_name(entry) && std::env::var_os(entry).is_some() {
        return Ok(vec![(entry.into(), Vec::new())]);
    }
    let hint = "export the variable, and give its name and hosts: --secret API_KEY=api.example.com";
    match parse_protected(entry) {
        Ok(variables) if variables.is_empty() => Err(refusal("--secret names no variable", hint)),
        parsed => parsed.map_err(|fault| refusal(format!("--secret: {fault}"), hint)),
    }
}

fn value_of(name: &str) -> Result<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty()).ok_or_else(|| {
        refusal(
            format!("--secret takes the value of {name} from here, where it is empty or not set"),
            format!("export {name} first"),
        )
    })
}

fn script(path: &Path) -> Result<String> {
    let text = text_file::read(path, "set-up script")?;
    let (cause, fix) = match text.len() {
        _ if text.trim().is_empty() => {
            ("is empty".into(), "write the commands that prepare a sandbox")
        }
        ..=MOST_SCRIPT_BYTES => return Ok(text),
        _ => {
            (format!("is over {} KiB", MOST_SCRIPT_BYTES >> 10), "have a short one fetch the rest")
        }
    };
    Err(refusal(format!("the set-up script {} {cause}", path.display()), fix))
}
