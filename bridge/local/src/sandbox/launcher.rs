//! Says whether a sandbox can be given, and plans it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use bridge_runner::setup::Setup;
use bridge_wire::capability;
use bridge_wire::command::is_variable_name;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::Isolation;
use bridge_wire::spec::{Network, Spec};

use super::bubblewrap::private_folders;
use super::bubblewrap::system::is_system;
use super::copies::Copies;
use super::docker::{engine, image};
use super::isolations::{Isolations, PRIVATE_NETWORK};
use super::landlock::{self, Confinement};
use super::mounts::{MountRules, View};
use super::pause::Pauser;
use super::plan::{Container, Plan, ResourceLimits};
use super::refusal::unsupported;
use super::{cgroup, programs, threads};
use crate::options::{Allowed, Lifetime, Options, SandboxOptions, StartError};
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
    pub isolations: Isolations,
    pub(super) tied: bool,
    pub(super) options: SandboxOptions,
    pub(super) state_dir: PathBuf,
    mounts: MountRules,
    usual_memory_bytes: u64,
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
        let isolations = Isolations::new(options.isolation, state_dir, is_private)?;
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
            isolations,
            tied: is_private,
            options: options.sandboxes.clone(),
            state_dir: state_dir.into(),
            mounts: MountRules::new(&options.sandboxes.allowed, hidden)?,
            usual_memory_bytes: cgroup::usual_memory_bytes(),
            copies: Copies::new(own_folder, pauser),
            pulls: Default::default(),
        })
    }

    /// That of a sandbox that names no image.
    pub fn isolation(&self) -> Isolation {
        self.isolation_of(&Spec::default())
    }

    pub(super) fn isolation_of(&self, spec: &Spec) -> Isolation {
        match self.image(spec) {
            Some(_) => Isolation::Container,
            None => spec.isolation.unwrap_or(self.isolations.usual),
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

    /// What its operator should know of the isolation of a sandbox that names none.
    pub fn caveat(&self) -> Option<String> {
        self.options.default_image.is_none().then(|| self.isolations.caveat())?
    }

    /// Whether most of these can be given depends on the rest of the spec, and on what is installed
    /// at that moment. So they are always listed, and a refusal gives the reason.
    pub fn capabilities(&self) -> Vec<&'static str> {
        use capability::*;
        let closes = self.isolation().has_namespaces();
        let always =
            [SHARED_NETWORK, IMAGE, MOUNTS, MEMORY_LIMIT, CPU_LIMIT, DISK_LIMIT, ISOLATION, REACH];
        [CLOSED_NETWORK, EGRESS].into_iter().filter(|_| closes).chain(always).collect()
    }

    fn shares_network(&self) -> bool {
        !matches!(self.options.allowed, Allowed::Listed { shared_network: false, .. })
            || self.isolation() == Isolation::None
    }

    /// Refuses what would open this machine to the holder of a token, unless its operator allows it.
    fn check_allowed(&self, spec: &Spec) -> Result<(), ErrorBody> {
        let refuse = |what, option| {
            let fix = format!("its operator can allow it with `host-harness bridge {option}`");
            Err(unsupported(format!("this bridge does not allow {what}"), fix))
        };
        let serves_others = matches!(self.options.allowed, Allowed::Listed { .. });
        let is_unconfined = self.isolation_of(spec) == Isolation::None;
        if is_unconfined && serves_others && self.isolations.usual != Isolation::None {
            return refuse("a sandbox with no isolation", "--isolation none");
        }
        if spec.network == Some(Network::Shared) && !self.shares_network() {
            return refuse("a sandbox to share its machine's network", "--allow-shared-network");
        }
        Ok(())
    }

    /// Refuses what can't be given, or is not allowed.
    pub fn check(&self, spec: &Spec) -> Result<(), ErrorBody> {
        self.check_allowed(spec)?;
        let (_, view) = self.contents(spec)?;
        if spec.snapshot.is_some() && spec.image.is_none() {
            // The rest depends on the snapshot's image, which only the launch is told.
            return Ok(());
        }
        // A launch gives Landlock's usual network that name, though its ports are the machine's.
        if spec.network == Some(Network::Private) && self.isolation_of(spec) == Isolation::Landlock
        {
            return Err(self.isolations.cannot(Isolation::Landlock, PRIVATE_NETWORK));
        }
        self.plan(spec, &view).map(drop)
    }

    fn network(&self, spec: &Spec) -> Network {
        let usual = Network::usual(self.isolation_of(spec));
        if spec.egress.is_some() { Network::Private } else { spec.network.unwrap_or(usual) }
    }

    fn has_gateway(&self, spec: &Spec) -> bool {
        self.isolation_of(spec).has_namespaces() && self.network(spec) == Network::Private
    }

    fn has_machines_ports(&self, spec: &Spec) -> bool {
        !self.isolation_of(spec).has_namespaces() || self.network(spec) == Network::Shared
    }

    /// The value of the runner's [`SETUP_VARIABLE`], and the mounts.
    pub(super) fn contents(&self, spec: &Spec) -> Result<(String, View), ErrorBody> {
        if spec.env.iter().any(|(name, value)| !is_variable_name(name) || value.contains('\0')) {
            return Err(ErrorBody::invalid("a variable has a bad name or value")
                .with_hint("a name has letters, digits and `_`, and a value has no NUL byte"));
        }
        let mut view = self.mounts.view(&spec.mounts)?;
        let isolation = self.isolation_of(spec);
        let has_gateway = self.has_gateway(spec);
        let mut env = BTreeMap::new();
        if self.has_machines_ports(spec) {
            env.extend(proxy::proxies_for(self.network(spec), &spec.reach));
        }
        if spec.egress.is_none() && self.network(spec) != Network::None {
            let sees = |path: &Path| match isolation {
                Isolation::Container => false,
                Isolation::None => true,
                _ => is_system(path),
            };
            let (named, mounts) = proxy::authorities(sees, isolation.has_namespaces());
            env.extend(named);
            view.mounts.extend(mounts);
        }
        env.extend(spec.env.clone());
        let text = serde_json::json!(Setup {
            env,
            memory_bytes: spec.memory_bytes,
            milli_cpus: spec.milli_cpus,
            shares_network: self.has_machines_ports(spec),
            usual_memory_bytes: isolation.has_namespaces().then_some(self.usual_memory_bytes),
            most_processes: threads::resource_limit(isolation),
            makes_uplink: has_gateway && isolation == Isolation::Container,
            names_resolver: !view
                .mounts
                .iter()
                .any(|it| Path::new("/etc/resolv.conf").starts_with(&it.inside)),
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
        let isolation = self.isolation_of(spec);
        let mut plan = Plan {
            name: Plan::new_name(),
            isolated: isolation != Isolation::None,
            disk_bytes: spec.disk_bytes,
            state_dir: self.state_dir.clone(),
            usual_memory_bytes: self.usual_memory_bytes,
            has_machines_ports: self.has_machines_ports(spec),
            has_gateway: self.has_gateway(spec),
            limits: ResourceLimits::of(spec),
            runtime_folder: programs::runtime_folder(),
            ..Plan::default()
        };
        if let Some(image) = self.image(spec) {
            let image = self.allowed_image(image)?;
            let view = view.clone();
            plan.container = Some(Container { engine: engine::address()?, image, view });
            return Ok(plan);
        }
        self.isolations.check(isolation, spec, view)?;
        if isolation == Isolation::Landlock
            && let Some(what) = landlock::impossible_mount(&view.mounts, &self.hidden())
        {
            return Err(self.isolations.cannot(isolation, &what));
        }
        plan.limits.map(cgroup::check).transpose()?;
        Ok(plan)
    }

    /// What Landlock lets a sandbox with this root use.
    pub(super) fn confinement(&self, root: PathBuf, spec: &Spec, view: &View) -> Confinement {
        Confinement {
            own: root,
            runner: self.program.clone(),
            hidden: self.hidden(),
            mounts: view.mounts.clone(),
            reach: spec.reach.clone(),
            shares_network: self.network(spec) == Network::Shared,
        }
    }

    /// What no sandbox may read, by its real path.
    fn hidden(&self) -> Vec<PathBuf> {
        let named = [private_folders(&self.state_dir), self.options.hidden.clone()].concat();
        named.iter().flat_map(std::fs::canonicalize).collect()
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
