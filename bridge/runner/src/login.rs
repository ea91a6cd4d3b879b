//! The login environment: captured from the profiles once, and reused while they are unchanged.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bridge_wire::command::Start;
use tokio::sync::watch;

use crate::lock::lock;
use crate::process::{DEFAULT_PATH, Job};
use crate::setup::Setup;
use crate::user_programs::UserPrograms;

/// How long the profiles may take. After that, what they have set so far is used.
const CAPTURE_MS: u64 = 5_000;
/// The age at which a capture is refreshed in the background, for the files that profiles read.
const FRESH_FOR: Duration = Duration::from_secs(10);
/// A year, which stands for no deadline.
const SERVICE_MS: u64 = 365 * 86_400_000;
const HOME_FILES: [&str; 7] = [
    ".profile",
    ".bash_profile",
    ".bashrc",
    ".zprofile",
    ".nvm/nvm.sh",
    ".nvm/alias/default",
    ".nvm/versions/node",
];

/// Variables by name. Neither names nor values need be UTF-8.
pub struct Environment(BTreeMap<Vec<u8>, Vec<u8>>);

impl Environment {
    fn inherited(programs: &UserPrograms) -> Self {
        let pairs = std::env::vars_os().map(|(name, value)| (name.into_vec(), value.into_vec()));
        let mut variables: BTreeMap<_, _> = pairs.collect();
        variables.entry(b"PATH".into()).or_insert(DEFAULT_PATH.into());
        variables.entry(b"HOME".into()).or_insert(home().into_os_string().into_vec());
        // The host unpacks a workspace with tar, which as root would give it to the host's user id.
        // Git then refuses the repository, and the run fails.
        if rustix::process::geteuid().is_root() {
            variables.entry(b"TAR_OPTIONS".into()).or_insert(b"--no-same-owner".into());
        }
        programs.before_profiles(&mut variables);
        Setup::get().apply(&mut variables);
        Self(variables)
    }

    /// Reads what `login.sh` prints; none unless it is whole.
    fn parse(printed: &[u8], programs: &UserPrograms) -> Option<Self> {
        let pairs = printed.strip_suffix(b"\0\0")?.split(|byte| *byte == 0).filter_map(|pair| {
            let (name, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=')?);
            let is_the_shells = matches!(name, b"_" | b"SHLVL" | b"OLDPWD");
            (!is_the_shells).then(|| (name.to_vec(), value[1..].to_vec()))
        });
        let mut variables = pairs.collect();
        Setup::get().apply(&mut variables);
        programs.after_profiles(&mut variables);
        Some(Self(variables))
    }

    /// The job that runs `start` in `cwd`, with its own variables laid over these.
    pub fn job(&self, start: &Start, cwd: &Path) -> Job {
        let cwd = cwd.as_os_str().as_encoded_bytes();
        let mut variables: BTreeMap<&[u8], &[u8]> =
            self.0.iter().map(|(name, value)| (&name[..], &value[..])).collect();
        variables.insert(b"PWD", cwd);
        // bash sets `dumb` when there is no terminal, as there is none during a capture.
        if start.terminal.is_some() && variables.get(&b"TERM"[..]).is_none_or(|it| it == b"dumb") {
            variables.insert(b"TERM", b"xterm-256color");
        }
        variables.extend(start.env.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        let mut strings = [cwd, b"\0"].concat();
        let arguments = start.argv.iter().flat_map(|argument| [argument.as_bytes(), b"\0"]);
        let pairs = variables.into_iter().flat_map(|(name, value)| [name, b"=", value, b"\0"]);
        arguments.chain(pairs).for_each(|part| strings.extend_from_slice(part));
        Job {
            tool: start.tool,
            has_terminal: start.terminal.is_some(),
            timeout_ms: if start.is_service() { SERVICE_MS } else { start.timeout_ms },
            argument_count: start.argv.len(),
            strings,
        }
    }
}

pub fn home() -> PathBuf {
    std::env::home_dir().filter(|home| home.is_absolute() && home.is_dir()).unwrap_or("/".into())
}

/// What tells that a file has changed; none if there is no such file.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

type Outcome = Option<Arc<Environment>>;

struct Capture {
    files: Vec<(PathBuf, Stamp)>,
    /// When it finished; none while it, or a refresh of it, runs.
    finished: Option<Instant>,
    outcome: watch::Sender<Outcome>,
}

/// The caller must run [`capture_command`], and hand this to [`Login::captured`].
pub struct DueCapture(watch::Sender<Outcome>);

pub struct Login {
    pub inherited: Arc<Environment>,
    programs: UserPrograms,
    latest: Mutex<Option<Capture>>,
}

impl Login {
    /// `root` is the folder that is the whole sandbox, where there is no isolation.
    pub fn new(root: Option<PathBuf>) -> Self {
        let programs = UserPrograms { home: home(), root };
        let inherited = Arc::new(Environment::inherited(&programs));
        Self { inherited, programs, latest: Mutex::default() }
    }

    /// The environment for a command that starts now, which is at hand unless a profile has changed.
    pub fn get(&self) -> (impl Future<Output = Arc<Environment>> + use<>, Option<DueCapture>) {
        let mut latest = lock(&self.latest);
        let unchanged = |it: &Capture| it.files.iter().all(|(path, was)| stamp(path) == *was);
        let (capture, due) = match latest.take().filter(unchanged) {
            Some(mut capture) => {
                let old = capture.finished.take_if(|at| at.elapsed() > FRESH_FOR).is_some();
                (capture, old)
            }
            None => {
                (Capture { files: profiles(), finished: None, outcome: Default::default() }, true)
            }
        };
        let due = due.then(|| DueCapture(capture.outcome.clone()));
        let mut outcome = capture.outcome.subscribe();
        let inherited = self.inherited.clone();
        *latest = Some(capture);
        let environment = async move {
            let found = outcome.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            found.unwrap_or(inherited)
        };
        (environment, due)
    }

    /// Takes what a capture printed. One that failed leaves the last good one, or the runner's own.
    pub fn captured(&self, DueCapture(outcome): DueCapture, printed: &[u8], timed_out: bool) {
        outcome.send_modify(|known| {
            let new = Environment::parse(printed, &self.programs)
                .filter(|_| !timed_out || known.is_none());
            *known = new.map(Arc::new).or(known.take()).or(Some(self.inherited.clone()));
        });
        let mut latest = lock(&self.latest);
        if let Some(capture) = latest.as_mut().filter(|it| it.outcome.same_channel(&outcome)) {
            capture.finished = Some(Instant::now());
        }
    }

    /// Makes the next command capture anew, as it must once what the profiles started has ended.
    pub fn forget(&self) {
        *lock(&self.latest) = None;
    }
}

fn profiles() -> Vec<(PathBuf, Stamp)> {
    let stamped = |path: PathBuf| (path.clone(), stamp(&path));
    // The folder is stamped before it is listed, so that no new file slips between the two.
    let mut files = Vec::from(["/etc/profile", "/etc/profile.d"].map(|path| stamped(path.into())));
    let scripts = std::fs::read_dir("/etc/profile.d").into_iter().flatten().flatten();
    files.extend(scripts.map(|script| stamped(script.path())));
    let home = home();
    files.extend(HOME_FILES.map(|name| stamped(home.join(name))));
    files
}

/// bash, where there is one.
pub fn shell() -> &'static str {
    let bash = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists());
    bash.unwrap_or("/bin/sh")
}

pub fn capture_command() -> Start {
    let argv = [shell(), "-c", include_str!("login.sh")];
    Start { argv: argv.map(String::from).into(), timeout_ms: CAPTURE_MS, ..Start::default() }
}
