//! `cp`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bridge_wire::ids::LeaseId;
use clap::Args;
use host_harness::words::{count, git_left_out};
use host_harness::{Command, Copied, Environment, Lease, Mapping, Workspace};
use indicatif::HumanBytes;
use serde_json::json;

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::lookup;
use super::print::{self, refusal};
use super::target::Target;
use super::transfers::{finish, watched};

/// Lists the first of the `.git` entries below `$1`.
const FIND_GIT: &str = r#"find -H "$1" -mindepth 1 -iname .git -prune -print0 | head -c 65536"#;

#[derive(Args)]
pub struct Copy {
    /// A file or folder here, or LEASE:PATH
    source: PathBuf,
    /// LEASE:PATH, or a path here. A relative PATH is from the workspace
    destination: PathBuf,
    /// Leave out what matches this pattern
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Copy what symbolic links point to, not the links
    #[arg(short = 'L', long)]
    follow_symlinks: bool,
}

impl Copy {
    pub async fn run(self, global: &Global) -> Outcome {
        let (from, source) = locate(self.source);
        let (to, target) = locate(self.destination);
        let Some(id) = from.as_ref().or(to.as_ref()) else {
            return Err(refusal(
                "neither of the two paths is in a sandbox",
                "write one as LEASE:PATH, and a local name that has a colon as ./NAME",
            ));
        };
        let Self { exclude, follow_symlinks, .. } = self;
        let mapping = Mapping { source, target, exclude, follow_symlinks, ..Mapping::default() };
        let environment = &Target::open(global).await?.environment;
        let lease = &lookup::lease(environment, id.as_str()).await?;
        let other = match from.as_ref().and(to.as_ref()) {
            Some(id) => Some(lookup::lease(environment, id.as_str()).await?),
            None => None,
        };
        let interrupts = &mut Interrupts::catch()?;
        let open = |lease| Workspace::temporary(environment, lease);
        let totals = match (other, &from) {
            (Some(other), _) => {
                let from = watched(&open(lease)?, "copying files");
                let to = Workspace::temporary(environment, &other)?;
                finish(&from, interrupts, from.copy_to(&to, mapping)).await?
            }
            (None, None) => {
                let to = watched(&open(lease)?, "sending files");
                finish(&to, interrupts, to.copy_in(mapping)).await?
            }
            (None, Some(_)) => {
                let from = watched(&open(lease)?, "fetching files");
                let source = mapping.source.clone();
                let copy = async {
                    let (totals, gits) =
                        tokio::join!(from.copy_out(mapping), find_git(environment, lease, &source));
                    totals.inspect(|_| git_left_out(&gits).into_iter().for_each(print::note))
                };
                finish(&from, interrupts, copy).await?
            }
        };
        totals.map(|totals| print_totals(totals, global.json)).transpose()?;
        Ok(interrupts.status().unwrap_or(0))
    }
}

/// Splits `LEASE:PATH`. Anything else is a path on this machine.
fn locate(argument: PathBuf) -> (Option<LeaseId>, PathBuf) {
    let bytes = argument.as_os_str().as_bytes();
    let split = || {
        let colon = bytes.iter().position(|&byte| byte == b':')?;
        let path = Some(&bytes[colon + 1..]).filter(|path| !path.is_empty()).unwrap_or(b".");
        let id = str::from_utf8(&bytes[..colon]).ok()?.parse().ok()?;
        Some((Some(id), OsStr::from_bytes(path).into()))
    };
    split().unwrap_or((None, argument))
}

/// What a copy of `source` leaves out. This is only for telling the user, so it may fail.
async fn find_git(environment: &Environment, lease: &Lease, source: &Path) -> Vec<PathBuf> {
    let source = Path::new(".").join(source);
    let command = Command::new(["sh", "-c", FIND_GIT, "sh", &source.to_string_lossy()]);
    let found = environment.output(lease, &command, b"").await.map(|found| found.stdout);
    let found = found.unwrap_or_default();
    let paths = found.split(|&byte| byte == 0).filter(|path| !path.is_empty());
    let paths = paths.map(|path| Path::new(OsStr::from_bytes(path)));
    paths.map(|path| path.strip_prefix(".").unwrap_or(path).components().collect()).collect()
}

fn print_totals(Copied { files, bytes }: Copied, as_json: bool) -> Result<()> {
    if as_json {
        return print::json(&json!({ "filesTransferred": files, "bytesTransferred": bytes }));
    }
    print::line(format!("copied {}, {}", count(files as usize, "file"), HumanBytes(bytes)))
}
