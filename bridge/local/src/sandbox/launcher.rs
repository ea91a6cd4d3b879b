//! Says whether a sandbox can be given, and plans it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use bridge_runner::setup::Setup;
use bridge_wire::capability;
use bridge_wire::command::is_variable_name;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::Isolation;
use bridge_wire::spec::{Network, Spec};

use super::bubblewrap::Bubblewrap;
use super::bubblewrap::system::is_system;
use super::copies::Copies;
use super::docker::{engine, image};
use super::mounts::{MountRules, View};
use super::pause::Pauser;
use super::plan::{Container, Plan, ResourceLimits};
use super::refusal::unsupported;
use super::{cgroup, pasta, programs};
use crate::options::{self, Allowed, Lifetime, Options, SandboxOptions, StartError};
use crate::proxy;

/// The runner and a shell need this much.
const LEAST_MEMORY_BYTES: u64 = 16 << 20;
/// The kernel's smallest quota.
const LEAST_MILLI_CPUS: u32 = 10;
/// They reach the runner in one variable, which Linux limits to 128 KiB.
const MOST_VARIABLE_BYTES: usize = 120 << 10;

pub struct Launcher {
    pub(super) program: PathBuf,
    pub(super) leading: Vec<OsString>,
    /// Or why there is none.
    pub(super) bubblewrap: Result<Bubblewrap, String>,
    pub(super) tied: bool,
    pub(super) options: SandboxOptions,
    pub(super) state_dir: PathBuf,
    mounts: MountRules,
    pulls: image::Pulls,
    pub copies: Copies,
}

impl Launcher {
    /// `own_folder` is the state folder, or a private bridge's folder in that.
    pub fn new(options: &Options, state_dir: &Path, own_folder: &Path) -> Result<Self, StartError> {
        let none = || StartError::Runner(io::Error::other("none was given"));
        let (program, leading) = options.runner.split_first().ok_or_else(none)?;
        let program = programs::on_path(program).unwrap_or(program.into());
        let is_private = options.lifetime == Lifetime::Process;
        let bubblewrap = match options.isolation {
            options::Isolation::None => {
                Err("bubblewrap is turned off; install it and leave the isolation on `auto`".into())
            }
            options::Isolation::Auto => Bubblewrap::find(state_dir, is_private),
            options::Isolation::Bubblewrap => {
                Ok(Bubblewrap::find(state_dir, is_private).map_err(StartError::Bubblewrap)?)
            }
        };
        if let Allowed::Listed { images, .. } = &options.sandboxes.allowed {
            let checked = images.iter().try_for_each(|name| image::with_tag(name).map(drop));
            checked.map_err(|error| StartError::AllowedImage(error.message))?;
        }
        let hidden = options.sandboxes.hidden.iter().cloned().chain([state_dir.into()]).collect();
        let program = program.canonicalize().map_err(StartError::Runner)?;
        let pauser = Pauser { program: program.clone(), leading: leading.into() };
        Ok(Self {
            program,
            leading: leading.into(),
            bubblewrap,
            tied: is_private,
            options: options.sandboxes.clone(),
            state_dir: state_dir.into(),
            mounts: MountRules::new(&options.sandboxes.allowed, hidden)?,
            copies: Copies::new(own_folder, pauser),
            pulls: Default::default(),
        })
    }

    /// For a sandbox whose runner never answered.
    pub fn note_failure(&self) {
        self.bubblewrap.iter().for_each(Bubblewrap::doubt);
    }

    /// That of a sandbox that names no image.
    pub fn isolation(&self) -> Isolation {
        self.isolation_of(&Spec::default())
    }

    pub(super) fn isolation_of(&self, spec: &Spec) -> Isolation {
        match (self.image(spec), &self.bubblewrap) {
            (Some(_), _) => Isolation::Container,
            (None, Ok(_)) => Isolation::Bubblewrap,
            (None, Err(_)) => Isolation::None,
        }
    }

    fn image<'a>(&'a self, spec: &'a Spec) -> Option<&'a str> {
        spec.image.as_deref().or(self.options.default_image.as_deref())
    }

    /// What a new sandbox would start from now: an image's id, or else this machine's system.
    pub async fn identify(&self, image: Option<String>) -> Result<String, ErrorBody> {
        if let Some(name) = image.as_ref().or(self.options.default_image.as_ref()) {
            return self.pulls.id_of(self.allowed_image(name)?).await;
        }
        let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        Ok(format!("{:?} {release}", self.isolation()))
    }

    /// What to tell the user where there is no isolation.
    pub fn warning(&self) -> Option<String> {
        let reason =
            self.bubblewrap.as_ref().err().filter(|_| self.isolation() == Isolation::None)?;
        Some(format!(
            "nothing is isolated, so commands can read and change all that you can: {reason}"
        ))
    }

    /// Whether most of these can be given depends on the rest of the spec, and on what is installed
    /// at that moment. So they are always listed, and a refusal gives the reason.
    pub fn capabilities(&self) -> Vec<&'static str> {
        use capability::*;
        let closes = self.isolation() == Isolation::Container
            || self.bubblewrap.as_ref().is_ok_and(|it| it.closes_network);
        let always = [SHARED_NETWORK, IMAGE, MOUNTS, MEMORY_LIMIT, CPU_LIMIT];
        [CLOSED_NETWORK, EGRESS].into_iter().filter(|_| closes).chain(always).collect()
    }

    /// Refuses what can't be given, or is not allowed.
    pub fn check(&self, spec: &Spec) -> Result<(), ErrorBody> {
        let (_, view) = self.contents(spec)?;
        if spec.snapshot.is_some() && spec.image.is_none() {
            // The rest depends on the snapshot's image, which only the launch is told.
            return Ok(());
        }
        self.plan(spec, &view).map(drop)
    }

    pub fn network(&self, spec: &Spec) -> Network {
        let usual = if self.image(spec).is_some() { Network::Private } else { Network::Shared };
        if spec.egress.is_some() { Network::None } else { spec.network.unwrap_or(usual) }
    }

    /// The value of the runner's [`SETUP_VARIABLE`], and the mounts.
    pub(super) fn contents(&self, spec: &Spec) -> Result<(String, View), ErrorBody> {
        if spec.env.iter().any(|(name, value)| !is_variable_name(name) || value.contains('\0')) {
            return Err(ErrorBody::invalid("a variable has a bad name or value")
                .with_hint("a name has letters, digits and `_`, and a value has no NUL byte"));
        }
        let mut view = self.mounts.view(&spec.mounts)?;
        let sees = |path: &Path| match self.isolation_of(spec) {
            Isolation::Bubblewrap => is_system(path),
            isolation => isolation == Isolation::None,
        };
        let (mut env, authorities) = proxy::passed_on(self.network(spec), sees);
        view.mounts.extend(authorities);
        env.extend(spec.env.clone());
        let text = serde_json::json!(Setup {
            env,
            memory_bytes: spec.memory_bytes,
            milli_cpus: spec.milli_cpus,
            shares_network: self.network(spec) == Network::Shared,
        })
        .to_string();
        if text.len() > MOST_VARIABLE_BYTES {
            let most = MOST_VARIABLE_BYTES >> 10;
            let reason = format!("a sandbox's variables may take {most} KiB in all");
            return Err(unsupported(reason, "put large values in a file, and copy that in"));
        }
        Ok((text, view))
    }

    pub(super) fn plan(&self, spec: &Spec, view: &View) -> Result<Plan, ErrorBody> {
        if spec.memory_bytes.is_some_and(|bytes| bytes < LEAST_MEMORY_BYTES) {
            let reason = format!("a sandbox needs {} MiB of memory", LEAST_MEMORY_BYTES >> 20);
            return Err(unsupported(reason, "give the size with its unit, as in `--memory 512M`"));
        }
        if spec.milli_cpus.is_some_and(|milli| milli < LEAST_MILLI_CPUS) {
            return Err(unsupported("a sandbox needs a hundredth of a CPU", "ask for more"));
        }
        let network = self.network(spec);
        let mut plan = Plan {
            name: Plan::new_name(),
            isolated: self.isolation_of(spec) != Isolation::None,
            limits: ResourceLimits::of(spec),
            runtime_folder: programs::runtime_folder(),
            ..Plan::default()
        };
        if let Some(image) = self.image(spec) {
            let image = self.allowed_image(image)?;
            let view = view.clone();
            plan.container = Some(Container { engine: engine::address()?, image, network, view });
            return Ok(plan);
        }
        let needed = [
            (spec.egress.is_some(), "enforce allowedHosts or protectedVariables"),
            (network == Network::None, "give a sandbox a closed network, without internet access"),
            (network == Network::Private, "give a sandbox a private network"),
            (!view.mounts.is_empty(), "mount a folder"),
            (plan.limits.is_some(), "limit a sandbox's memory or CPU"),
        ];
        let cannot = |what, why: &str| {
            let fix = "run the bridge where bubblewrap works, or use an image";
            Err(unsupported(format!("this bridge can't {what}: {why}"), fix))
        };
        match (&self.bubblewrap, needed.into_iter().find(|(needed, _)| *needed)) {
            (Err(reason), Some((_, what))) => return cannot(what, reason),
            (Ok(it), Some((_, what))) if network != Network::Shared && !it.closes_network => {
                return cannot(what, "network namespaces can't be made here");
            }
            _ => {}
        }
        plan.limits.map(cgroup::check).transpose()?;
        plan.pasta = (network == Network::Private).then(pasta::find).transpose()?;
        Ok(plan)
    }

    fn allowed_image(&self, name: &str) -> Result<String, ErrorBody> {
        let image = image::with_tag(name)?;
        if let Allowed::Listed { images, .. } = &self.options.allowed {
            let mut listed = images.iter().chain(&self.options.default_image);
            if !listed.any(|it| image::with_tag(it).is_ok_and(|it| it == image)) {
                return Err(unsupported(
                    format!("this bridge does not allow the image {name}"),
                    format!(
                        "its operator can allow it with `host-harness bridge --allow-image {name}`"
                    ),
                ));
            }
        }
        if self.options.static_runner.is_empty() {
            return Err(unsupported(
                "this build of host-harness has no static runner to put in an image",
                "install Rust's standard library for musl (the build printed how), and build again",
            ));
        }
        Ok(image)
    }
}
