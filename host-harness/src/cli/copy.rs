//! `cp`, and the transfers of `run --sync`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bridge_wire::command::MAX_TIMEOUT_MS;
use bridge_wire::ids::LeaseId;
use clap::Args;
use host_harness::{Environment, Lease, Mapping, Progress, Totals, Transfer, TransferLimits};
use indicatif::HumanBytes;
use serde_json::json;

use super::global::{Global, Outcome};
use super::lookup;
use super::print::{self, refusal};
use super::progress::Spinner;
use super::target::{Leases, Target};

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
        let (id, source, target, inward) = match (remote(&self.source), remote(&self.destination)) {
            (None, Some((id, path))) => (id, self.source, path, true),
            (Some((id, path)), None) => (id, path, self.destination, false),
            _ => {
                return Err(refusal(
                    "exactly one of the two paths must be in a sandbox",
                    "write it as LEASE:PATH, and a local name that has a colon as ./NAME",
                ));
            }
        };
        let mappings = vec![Mapping {
            source,
            target,
            exclude: self.exclude,
            follow_symlinks: self.follow_symlinks,
            ..Mapping::default()
        }];
        Target::with(global, Leases::Lasting, async |target| {
            let environment = &target.environment();
            let lease = &lookup::lease(environment, id.as_str()).await?;
            let totals = if inward {
                push(environment, lease, mappings).await?
            } else {
                pull(environment, lease, mappings).await?
            };
            match global.json {
                true => print::json(
                    &json!({ "filesTransferred": totals.files, "bytesTransferred": totals.bytes }),
                )?,
                false => print::line(format!(
                    "copied {} file{}, {}",
                    totals.files,
                    if totals.files == 1 { "" } else { "s" },
                    HumanBytes(totals.bytes)
                ))?,
            }
            Ok(0)
        })
        .await
    }
}

/// Splits `LEASE:PATH`.
fn remote(argument: &Path) -> Option<(LeaseId, PathBuf)> {
    let bytes = argument.as_os_str().as_bytes();
    let colon = bytes.iter().position(|&byte| byte == b':')?;
    let path = Some(&bytes[colon + 1..]).filter(|path| !path.is_empty()).unwrap_or(b".");
    Some((str::from_utf8(&bytes[..colon]).ok()?.parse().ok()?, OsStr::from_bytes(path).into()))
}

pub async fn push(
    environment: &Environment,
    lease: &Lease,
    mappings: Vec<Mapping>,
) -> Result<Totals> {
    carry(environment, lease, "sending files", Transfer::push(mappings)).await
}

pub async fn pull(
    environment: &Environment,
    lease: &Lease,
    mappings: Vec<Mapping>,
) -> Result<Totals> {
    carry(environment, lease, "fetching files", Transfer::pull(mappings, TransferLimits::default()))
        .await
}

async fn carry(
    environment: &Environment,
    lease: &Lease,
    what: &str,
    transfer: Transfer,
) -> Result<Totals> {
    let spinner = Spinner::start(what);
    let transfer = transfer.on_progress(move |Progress { bytes, total_bytes }| {
        spinner.detail(format!("{} of {}", HumanBytes(bytes), HumanBytes(total_bytes)))
    });
    Ok(environment
        .clone()
        .limited_to(Duration::from_millis(MAX_TIMEOUT_MS))
        .sync(lease, transfer, &[])
        .await?)
}
