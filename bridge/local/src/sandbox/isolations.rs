//! Which ways to confine a sandbox work on this machine, and which one a lease gets.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bridge_wire::error::ErrorBody;
use bridge_wire::lease::Isolation;
use bridge_wire::spec::{Network, Spec};

use super::bubblewrap::Bubblewrap;
use super::landlock;
use super::mounts::View;
use super::refusal::unsupported;
use crate::options::{self, StartError};

pub const PRIVATE_NETWORK: &str = "give a sandbox a private network";

pub struct Isolations {
    /// That of a lease that names none. Where nothing works it is bubblewrap, which is then refused.
    pub usual: Isolation,
    /// Tried when it is first wanted. The error ends a sentence, and has the fix.
    bubblewrap: OnceLock<Result<Bubblewrap, String>>,
    state_dir: PathBuf,
    is_private: bool,
}

impl Isolations {
    pub fn new(
        asked: options::Isolation,
        state_dir: &Path,
        is_private: bool,
    ) -> Result<Self, StartError> {
        let (bubblewrap, state_dir) = (OnceLock::new(), state_dir.into());
        let mut found = Self { usual: Isolation::Bubblewrap, bubblewrap, state_dir, is_private };
        match asked {
            options::Isolation::Auto => {
                if found.bubblewrap().is_err() && landlock::check().is_ok() {
                    found.usual = Isolation::Landlock;
                }
            }
            options::Isolation::Bubblewrap => {
                found.bubblewrap().map_err(|why| StartError::Bubblewrap(why.into()))?;
            }
            options::Isolation::Landlock => {
                landlock::check().map_err(StartError::Landlock)?;
                found.usual = Isolation::Landlock;
            }
            options::Isolation::None => found.usual = Isolation::None,
        }
        Ok(found)
    }

    pub fn bubblewrap(&self) -> Result<&Bubblewrap, &str> {
        let found =
            self.bubblewrap.get_or_init(|| Bubblewrap::find(&self.state_dir, self.is_private));
        found.as_ref().map_err(String::as_str)
    }

    /// For a sandbox whose runner never answered.
    pub fn note_failure(&self) {
        self.bubblewrap.get().into_iter().flatten().for_each(Bubblewrap::doubt);
    }

    /// What an operator should know of the usual one.
    pub fn caveat(&self) -> Option<String> {
        match self.usual {
            Isolation::None => Some(
                "nothing is isolated, so commands can read and change all that you can: the bridge \
                 was started with `--isolation none`"
                    .into(),
            ),
            Isolation::Landlock => Some(format!(
                "under Landlock a sandbox has this machine's paths and port numbers, and no \
                 allow-list or protected secret: {}",
                self.why_not_bubblewrap()
            )),
            _ => self.bubblewrap().err().map(|why| format!("no sandbox can be confined: {why}")),
        }
    }

    fn why_not_bubblewrap(&self) -> &str {
        self.problem().unwrap_or("another isolation than bubblewrap was chosen")
    }

    /// Why bubblewrap does not work, if it has been tried.
    fn problem(&self) -> Option<&str> {
        self.bubblewrap.get()?.as_ref().err().map(String::as_str)
    }

    /// Refuses what a sandbox that is not a container can't be given.
    pub fn check(&self, isolation: Isolation, spec: &Spec, view: &View) -> Result<(), ErrorBody> {
        let has_limits = spec.memory_bytes.is_some() || spec.milli_cpus.is_some();
        let mut needed = vec![
            (spec.egress.is_some(), "enforce allowedHosts or protectedVariables"),
            (spec.network == Some(Network::None), "give a sandbox a closed network"),
        ];
        match isolation {
            Isolation::Container => {
                return Err(unsupported("a container needs an image", "name one"));
            }
            Isolation::Bubblewrap => {
                return self.bubblewrap().map(drop).map_err(|why| {
                    let fix = "mend that, or name an image; `--isolation none` runs it unconfined";
                    unsupported(format!("this sandbox can't be confined: {why}"), fix)
                });
            }
            Isolation::Landlock => {
                landlock::check().map_err(|why| {
                    let fix = "leave the isolation on `auto`, where bubblewrap works";
                    unsupported(format!("Landlock can't confine this sandbox: {why}"), fix)
                })?;
                needed.push((has_limits, "limit a sandbox's memory or CPU"));
            }
            Isolation::None => {
                needed.push((spec.network == Some(Network::Private), PRIVATE_NETWORK));
                needed.push((!view.mounts.is_empty(), "mount a folder"));
                needed.push((has_limits, "limit a sandbox's memory or CPU"));
            }
        }
        let first = needed.into_iter().find(|(needed, _)| *needed);
        first.map_or(Ok(()), |(_, what)| Err(self.cannot(isolation, what)))
    }

    /// The refusal of something that needs namespaces.
    pub fn cannot(&self, isolation: Isolation, what: &str) -> ErrorBody {
        let under = if isolation == Isolation::Landlock { " under Landlock" } else { "" };
        let reason = format!("this bridge can't {what}{under}: {}", self.why_not_bubblewrap());
        match self.problem() {
            Some(_) => {
                unsupported(reason, "run the bridge where bubblewrap works, or use an image")
            }
            None => unsupported(reason, "leave the isolation on `auto`, or use an image"),
        }
    }
}
