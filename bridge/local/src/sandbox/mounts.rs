//! Which of this machine's files a sandbox is shown, and whether a client may ask for them.
//!
//! Bubblewrap and an engine look a path up again after it is checked here. So a path is allowed only
//! once its links are resolved, and only if no sandbox can write in any folder above it: then no
//! sandbox can make it lead elsewhere in between.

use std::path::{Path, PathBuf};

use bridge_wire::command::Directory;
use bridge_wire::error::ErrorBody;
use bridge_wire::spec::Mount;
use serde::{Deserialize, Serialize};

use super::bubblewrap::system::is_system;
use super::refusal::unsupported;
use crate::options::{Allowed, AllowedMount, StartError};

const MOST_MOUNTS: usize = 256;
/// Folders that the sandbox itself needs.
const RESERVED: [&str; 4] = ["/.evermore", "/dev", "/proc", "/sys"];

/// Mounts that have been checked, in the order in which to make them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct View {
    /// Their `host` has no link in it.
    pub mounts: Vec<Mount>,
    /// Paths inside the mounts to cover with an empty folder.
    pub covered: Vec<PathBuf>,
}

pub struct MountRules {
    /// None allows everything.
    listed: Option<Vec<AllowedMount>>,
    /// They hold tokens and other sandboxes.
    hidden: Vec<PathBuf>,
}

impl MountRules {
    pub fn new(allowed: &Allowed, hidden: Vec<PathBuf>) -> Result<Self, StartError> {
        let Allowed::Listed { mounts, .. } = allowed else {
            return Ok(Self { listed: None, hidden });
        };
        let resolve = |AllowedMount { path, writable }: &AllowedMount| match path.canonicalize() {
            Ok(path) => Ok(AllowedMount { path, writable: *writable }),
            Err(error) => Err(StartError::AllowedMount(path.clone(), error.to_string())),
        };
        let listed = mounts.iter().map(resolve).collect::<Result<Vec<_>, _>>()?;
        for path in listed.iter().map(|it| &it.path).chain(&hidden) {
            if let Some(above) = writable_above(&listed, path) {
                let problem = format!(
                    "a sandbox that writes there could replace {}; allow it read-only, or allow \
                     folders beside that one",
                    path.display()
                );
                return Err(StartError::AllowedMount(above.into(), problem));
            }
        }
        Ok(Self { listed: Some(listed), hidden })
    }

    pub fn view(&self, asked: &[Mount]) -> Result<View, ErrorBody> {
        if asked.len() > MOST_MOUNTS {
            let reason = format!("a sandbox may have {MOST_MOUNTS} mounts, not {}", asked.len());
            return Err(ErrorBody::invalid(reason).with_hint("mount a folder above them"));
        }
        let mut mounts = asked.iter().map(|it| self.resolve(it)).collect::<Result<Vec<_>, _>>()?;
        mounts.sort_by(|a, b| Path::new(&a.inside).cmp(Path::new(&b.inside)));
        mounts.dedup();
        for (outer, inner) in mounts.iter().zip(mounts.iter().skip(1)) {
            self.check_pair(&outer.inside, &inner.inside)?;
        }
        let hidden: Vec<_> = self.hidden.iter().filter_map(|it| it.canonicalize().ok()).collect();
        let mut covered = Vec::new();
        for Mount { host, inside, .. } in &mounts {
            if let Some(folder) = hidden.iter().find(|it| Path::new(host).starts_with(it)) {
                let reason = format!("{} holds a bridge's own state", folder.display());
                return Err(unsupported(reason, "mount another folder"));
            }
            let below = hidden.iter().filter_map(|it| it.strip_prefix(host).ok());
            covered.extend(below.map(|it| Path::new(inside).join(it)));
        }
        covered.sort();
        covered.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(View { mounts, covered })
    }

    fn resolve(&self, Mount { host, inside, writable }: &Mount) -> Result<Mount, ErrorBody> {
        Directory::check(host).and(Directory::check(inside)).map_err(ErrorBody::invalid)?;
        let inside: PathBuf = Path::new(inside).components().collect();
        if inside.parent().is_none() || RESERVED.iter().any(|it| inside.starts_with(it)) {
            let reason = format!("nothing can be mounted at {}", inside.display());
            return Err(unsupported(reason, "name another place, as in `--mount FOLDER:/mnt/x`"));
        }
        let real = Path::new(host).canonicalize();
        if let Some(listed) = &self.listed {
            // The same answer whether or not it exists, so that a token can't explore the machine.
            let real = real.as_deref().map_err(|_| not_listed(host, *writable))?;
            check_listed(listed, host, real, *writable)?;
            // The links there could lead the mount into another one.
            if is_system(&inside) && inside != real {
                let reason = format!("this bridge mounts nothing at {}", inside.display());
                return Err(unsupported(reason, "name a place outside the system's folders"));
            }
        }
        let cannot = |problem: &dyn std::fmt::Display| {
            unsupported(format!("{host} can't be mounted: {problem}"), "check the path")
        };
        let real = real.map_err(|error| cannot(&error))?.into_os_string().into_string();
        let host = real.map_err(|_| cannot(&"it leads to a name that is not UTF-8"))?;
        Ok(Mount { host, inside: inside.to_string_lossy().into(), writable: *writable })
    }

    /// Checks two places that are next to each other in order.
    fn check_pair(&self, outer: &str, inner: &str) -> Result<(), ErrorBody> {
        if outer == inner {
            let reason = format!("two different mounts are at {inner}");
            return Err(ErrorBody::invalid(reason).with_hint("drop one, or give it another place"));
        }
        // A link in the outer one would decide where the inner one is made.
        if self.listed.is_some() && Path::new(inner).starts_with(outer) {
            let reason = format!("this bridge puts no mount inside another: {inner} is in {outer}");
            return Err(unsupported(reason, "mount them side by side"));
        }
        Ok(())
    }
}

fn check_listed(
    listed: &[AllowedMount],
    asked: &str,
    real: &Path,
    writable: bool,
) -> Result<(), ErrorBody> {
    if let Some(above) = writable_above(listed, real) {
        let above = above.display();
        let reason = format!("{asked} is inside {above}, where a sandbox could swap it for a link");
        return Err(unsupported(reason, format!("mount {above} itself")));
    }
    let allows = |it: &AllowedMount| real.starts_with(&it.path) && (it.writable || !writable);
    if listed.iter().any(allows) { Ok(()) } else { Err(not_listed(asked, writable)) }
}

/// The listed folder above `path` that sandboxes may write in, if there is one.
fn writable_above<'a>(listed: &'a [AllowedMount], path: &Path) -> Option<&'a Path> {
    let mut writable = listed.iter().filter(|it| it.writable).map(|it| it.path.as_path());
    writable.find(|it| path != *it && path.starts_with(it))
}

fn not_listed(host: &str, writable: bool) -> ErrorBody {
    let (how, suffix) = if writable { ("a writable", ":rw") } else { ("a", "") };
    unsupported(
        format!("this bridge does not allow {how} mount of {host}"),
        format!(
            "its operator can allow it with `host-harness bridge --allow-mount {host}{suffix}`"
        ),
    )
}
