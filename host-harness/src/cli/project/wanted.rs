//! What is wanted of a project's sandbox: `sandbox.toml`, with the options laid over it.

use anyhow::Result;
use clap::{Args, ValueEnum};
use host_harness::forward::Ports;
use host_harness::{LeaseRequest, Tenure};

use super::file::{NAME, ProjectFile};
use super::site::Site;
use super::trust;
use crate::cli::global::{Global, Isolation};
use crate::cli::print::refusal;
use crate::cli::shape::options::Shape;
use crate::cli::{digest, values};

/// The keys whose change takes a new sandbox, which can be given the files of the old one.
const OF_THE_SHAPE: [&str; 9] =
    ["budget", "cpus", "disk", "memory", "mount", "network", "reach", "secret", "sleep-after"];

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Laid over sandbox.toml, which has more keys")]
pub struct Options {
    /// Set a variable; NAME alone passes on its value from here
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = values::variable)]
    env: Vec<(String, String)>,
    /// While the command runs, carry a port of this machine's loopback to this port in the sandbox
    #[arg(short, long, value_name = "[LOCAL:]PORT")]
    publish: Vec<Ports>,
    /// Let it reach this host from now on. If its network was open, it is closed to all others
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Make it in this image, in place of your toolchains
    #[arg(long)]
    image: Option<String>,
    /// Show it your toolchains, whatever sandbox.toml says
    #[arg(long, conflicts_with = "image")]
    tools: bool,
    /// Show a folder or file of this machine, read-only unless `rw`
    #[arg(long, value_name = "HOST[:INSIDE][:rw]")]
    mount: Vec<String>,
    /// Let it reach this port of this machine's loopback
    #[arg(long, value_name = "PORT")]
    reach: Vec<String>,
    /// Give commands a placeholder for this variable, and send its value from here to these hosts alone
    #[arg(long, value_name = "NAME=HOST[,HOST]")]
    secret: Vec<String>,
}

impl Options {
    /// Stands for all but the ports, which a command can't be given once it runs. None if there are none.
    pub fn digest(&self) -> Option<String> {
        let Self { env, publish: _, allow_host, image, tools, mount, reach, secret } = self;
        let lists = [allow_host, mount, reach, secret];
        let has_any =
            !env.is_empty() || image.is_some() || *tools || lists.iter().any(|it| !it.is_empty());
        has_any.then(|| digest::of([format!("{env:?} {image:?} {tools} {lists:?}")]))
    }

    /// The ports of the file that these options don't publish otherwise, and then their own.
    pub fn publish_for(&self, site: &Site) -> Result<Vec<Ports>> {
        if site.file.value("publish").is_some() {
            trust::require(&site.project, &site.file)?;
        }
        let mut ports =
            Vec::from_iter(site.file.values("publish").filter_map(|it| it.parse().ok()));
        ports.retain(|it: &Ports| self.publish.iter().all(|own| own.remote != it.remote));
        Ok([ports, self.publish.clone()].concat())
    }
}

pub struct Wanted {
    /// For a new lease. It has no allow-list, and none of the `variables`.
    pub request: LeaseRequest,
    /// A digest of what can't be changed in a live lease, apart from its toolchains and its image.
    pub shape: String,
    /// For each command, so that a change needs no new sandbox.
    pub variables: Vec<(String, String)>,
    /// Those of them that services get: all but the command's own.
    pub lasting_variables: Vec<(String, String)>,
    pub listed_hosts: Vec<String>,
    pub added_hosts: Vec<String>,
}

impl Wanted {
    pub(super) fn tools_digest(&self) -> String {
        digest::of(self.request.spec.env.iter().flat_map(|(name, value)| [name, value]))
    }

    /// `image` is that of the sandbox which the project has, and stays if no other is named.
    pub(super) fn of(
        global: &Global,
        (file, options): (&ProjectFile, Options),
        image: Option<&str>,
        is_local: bool,
    ) -> Result<Self> {
        let Options { env, allow_host, mount, reach, secret, .. } = options;
        let of_file = file.settings.iter().filter(|(key, _)| OF_THE_SHAPE.contains(key)).cloned();
        let given = [("mount", mount), ("reach", reach), ("secret", secret)];
        let given =
            given.into_iter().flat_map(|(key, all)| all.into_iter().map(move |it| (key, it)));
        let word = |(key, value): (&str, String)| format!("--{key}={value}");
        let mut words = Vec::from_iter(of_file.chain(given).map(word));
        words.sort();
        words.dedup();

        let of_file = file.value("isolation").and_then(|it| Isolation::from_str(it, false).ok());
        let isolation = global.isolation.for_lease().or(of_file.and_then(Isolation::for_lease));
        let image = options.image.as_deref().or(file.value("image")).or(image);
        let can_have_tools =
            is_local && image.is_none() && isolation != Some(host_harness::Isolation::None);
        let asks_for_tools = options.tools.then_some("true").or(file.value("tools"));
        if asks_for_tools == Some("true") && !can_have_tools {
            return Err(refusal(
                "only an isolated sandbox on this machine, with no image, can be shown your toolchains",
                format!("leave out --tools, and `tools` in {NAME}"),
            ));
        }
        let has_tools = can_have_tools && asks_for_tools != Some("false");
        let shape = digest::of(words.iter().chain([&format!("{isolation:?} {has_tools}")]));

        words.extend(has_tools.then(|| "--tools".into()));
        words.extend(image.map(|image| word(("image", image.into()))));
        let others = file.settings.iter().filter(|(key, _)| ["env-file", "from"].contains(key));
        words.extend(others.cloned().map(word));
        let shaped =
            Shape::of_words(words).map_err(|it| refusal(it, "add --help to see the usage"))?;
        let (mut request, variables) = shaped.read()?;
        request.tenure = Tenure::UntilIdle;
        request.spec.isolation = isolation.filter(|_| image.is_none());

        let lasting_variables = Vec::from_iter(file.variables.iter().cloned().chain(variables));
        Ok(Self {
            request,
            shape,
            variables: [lasting_variables.clone(), env].concat(),
            lasting_variables,
            listed_hosts: file.values("allow-host").map(Into::into).collect(),
            added_hosts: allow_host,
        })
    }
}
