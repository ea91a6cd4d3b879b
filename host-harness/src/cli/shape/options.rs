//! The options that `run`, `shell` and `lease acquire` share, and the request that they make.

use std::path::PathBuf;

use anyhow::Result;
use bridge_wire::ids::LeaseId;
use bytesize::ByteSize;
use clap::builder::{
    NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser,
};
use clap::{Args, FromArgMatches};
use host_harness::{Command, LeaseRequest, Mount, Network, Purpose, Spec, dotenv};

use super::bounds::Bounds;
use super::{mounts, tools};
use crate::cli::global::Global;
use crate::cli::print::refusal;
use crate::cli::{acquiring, help, text_file};

#[derive(Args)]
#[command(next_help_heading = "What the sandbox is made from")]
pub struct Shape {
    /// Show this machine's toolchains (rustup, nvm, pyenv, conda, /opt) that are on PATH, read-only
    /// and without their credentials
    #[arg(long, conflicts_with = "image")]
    tools: bool,
    /// Run in this image, on Docker or Podman
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Show a folder or file of this machine, read-only unless `rw`
    #[arg(long, value_name = "HOST[:INSIDE][:rw]", value_parser = mounts::parse)]
    mount: Vec<Mount>,
    /// What the sandbox can reach [default: private, or shared with `--isolation none`]
    #[arg(long, value_parser = network())]
    network: Option<Network>,
    /// Let it reach this port of this machine's loopback, at the same port of its own. Repeatable
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    reach: Vec<u16>,
    /// Limit its memory, such as 512M or 2G
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    memory: Option<u64>,
    /// Limit it to this many CPUs, such as 2 or 0.5
    #[arg(long, value_name = "N", value_parser = milli_cpus)]
    cpus: Option<u32>,
    /// Stop it, and keep its files, once they take more than this, such as 10G
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    disk: Option<u64>,
    /// Give every command the variables of this dotenv file
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    /// Call the new lease this, in place of a random id
    #[arg(long)]
    name: Option<LeaseId>,
    #[command(flatten)]
    bounds: Bounds,
}

impl Shape {
    /// From options that were not typed on the command line. An error is the cause alone.
    pub fn of_words(words: impl IntoIterator<Item = String>) -> Result<Self, String> {
        let grammar = Self::augment_args(clap::Command::new("").no_binary_name(true));
        let shape = grammar.try_get_matches_from(words).and_then(|it| Self::from_arg_matches(&it));
        shape.map_err(|error| {
            std::error::Error::source(&error)
                .map_or_else(|| help::cause(&error), ToString::to_string)
        })
    }

    /// The request for a new sandbox, which this process will hold.
    pub fn for_new_lease(self, global: &Global) -> Result<LeaseRequest> {
        let (mut request, variables) = self.read()?;
        if request.spec.image.is_none() {
            request.spec.isolation = global.isolation.for_lease();
        }
        request.spec.env.extend(variables);
        Ok(request)
    }

    /// What a lease must have already. `command` gets the variables of a file, and the secrets.
    pub fn for_lease(self, command: &mut Command) -> Result<LeaseRequest> {
        if let Some(option) = self.bounds.only_for_new_lease() {
            let hint = match option {
                "--allow-host" => {
                    "`host-harness lease network ID --allow HOST` changes a lease's list"
                }
                _ => "give it to `host-harness lease acquire`, and leave it out here",
            };
            return Err(refusal(format!("{option} is for a new lease, and not for --lease"), hint));
        }
        let (request, variables) = self.read()?;
        command.env.extend(variables);
        Ok(request)
    }

    /// The request, and the variables of its files and secrets.
    pub fn read(mut self) -> Result<(LeaseRequest, dotenv::Variables)> {
        self.reach.sort_unstable();
        self.reach.dedup();
        let mut variables = dotenv::Variables::new();
        for path in &self.env_file {
            let is_set_here = |name: &str| std::env::var_os(name).is_some();
            dotenv::parse(&text_file::read(path, "dotenv file")?, &mut variables, is_set_here)
                .map_err(|dotenv::Mistake { line, problem }| {
                    let (cause, fix) = problem.words();
                    refusal(format!("line {line} of {} {cause}", path.display()), fix)
                })?;
        }
        let mut request = LeaseRequest {
            purpose: Purpose::Person,
            name: self.name.map(|name| name.to_string()),
            spec: Spec {
                image: self.image,
                mounts: self.mount,
                network: self.network,
                memory_bytes: self.memory,
                milli_cpus: self.cpus,
                disk_bytes: self.disk,
                reach: self.reach,
                ..Spec::default()
            },
            ..LeaseRequest::for_run(acquiring::RUN)
        };
        variables.extend(self.bounds.add_to(&mut request)?);
        if self.tools {
            tools::add_to(&mut request.spec)?;
        }
        Ok((request, variables))
    }
}

fn network() -> impl TypedValueParser<Value = Network> {
    let kinds = [
        PossibleValue::new("shared").help("This machine's own, with its ports and its loopback"),
        PossibleValue::new("private")
            .help("The internet and the local network, and nothing of this machine"),
        PossibleValue::new("none").help("Nothing but its own loopback"),
    ];
    PossibleValuesParser::new(kinds).map(|name| match &*name {
        "shared" => Network::Shared,
        "private" => Network::Private,
        _ => Network::None,
    })
}

/// As for Docker, `1G`, `1GB` and `1GiB` are all 2^30 bytes.
fn bytes(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let size = format!("{}ib", text.trim_end_matches('b').trim_end_matches('i')).parse();
    // JSON's numbers are exact up to 2^53.
    size.ok()
        .map(|ByteSize(bytes)| bytes)
        .filter(|bytes| (1..1 << 53).contains(bytes))
        .ok_or_else(|| "give a number above zero and a unit, such as 512M or 1.5G".into())
}

fn milli_cpus(text: &str) -> Result<u32, String> {
    let cpus = text.trim().parse().ok().filter(|cpus: &f64| (0.01..=4096.0).contains(cpus));
    cpus.map(|cpus| (cpus * 1000.0).round() as u32)
        .ok_or_else(|| "give a number from 0.01 to 4096, such as 2 or 0.5".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_cpus_are_read_as_docker_reads_them_and_a_bare_size_is_refused() {
        for text in ["1.5g", "1536M", "1.5 GB", "1.5GiB", "1536Mi"] {
            assert_eq!(bytes(text), Ok(1536 << 20), "{text}");
        }
        for text in ["512", "512b", "0G", "1,5G", "-1G", "G", "", "99999999999T"] {
            assert!(bytes(text).is_err(), "{text}");
        }
        assert_eq!(["2", "0.5", ".29"].map(milli_cpus), [Ok(2000), Ok(500), Ok(290)]);
        assert!(["0", "1,5", "NaN", "inf", "-1"].map(milli_cpus).iter().all(Result::is_err));
    }
}
