//! Benchmarks. Each drives the real binary, and takes turns with a peer or with a baseline that
//! can't be beaten. `docs/performance.md` has the figures.

mod client;
mod commands;
mod crowd;
mod data;
mod docker;
mod egress;
mod far;
mod install;
mod ports;
mod programs;
mod project;
mod register;
mod relay;
mod report;
mod rig;
mod run;
mod saving;
mod ssh;
mod startup;
mod steps;
mod sync;
mod throughput;
mod transfers;
mod worker;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::client::Way;
use self::far::Work;
use self::rig::{Kind, Rig};
use crate::docker::{Engine, HOW_TO_GET};
use crate::workspace::build_harness;

#[derive(clap::Args)]
pub struct Options {
    /// Run only these groups
    #[arg(value_enum)]
    groups: Vec<Group>,
    /// Measure only this bridge
    #[arg(long, value_enum)]
    bridge: Option<Kind>,
    /// Multiply each size by this
    #[arg(long, default_value_t = 1)]
    scale: usize,
    /// The round trip for `latency` and `ports`, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 50)]
    round_trip: u64,
    /// Measure this host-harness, and build none
    #[arg(long, value_name = "FILE")]
    harness: Option<PathBuf>,
    /// In `run`, also take turns with this host-harness, such as an earlier release's
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// A worker's start and its memory, against Node
    Startup,
    /// A whole `run -- true`, against bwrap, srt and ssh
    Run,
    /// Small commands through the worker, against a direct spawn
    Commands,
    /// 200 commands at once, against direct spawns
    Crowd,
    /// A worker's memory with 950 commands running, and afterwards
    Memory,
    /// Small commands over a slow link
    Latency,
    /// A gigabyte of output, against ssh and a pipe
    Output,
    /// A sync of 20,000 files, and of one edit, against rsync
    Tree,
    /// `exec`, `exec --watch` and `agent` on 20,000 files, against rsync
    Project,
    /// `tree` by `cp`
    TreeCopy,
    /// A sync of a large file, unchanged and with a byte put in, against rsync
    LargeFile,
    /// The same by `cp`
    LargeFileCopy,
    /// The worker's own sync, against tar
    Transfers,
    /// Plain TCP over the slow link, which has 50 ms each way
    FarTcp,
    /// Stdin from a pipe over the slow link, against ssh
    FarPipe,
    /// Stdin from a file over the slow link, against ssh
    FarFile,
    /// Output over the slow link, against ssh
    FarOutput,
    /// `cp` into a sandbox over the slow link, against ssh
    FarCopyIn,
    /// `cp` out of a sandbox over the slow link, against ssh
    FarCopyOut,
    /// Forwards, against `ssh -L`
    Ports,
    /// A wake and a fork
    Saving,
    /// A step of a history and an undo, against git, restic and zerobox
    Steps,
    /// Acquire on workerd with 2,000 live leases, against 20
    Register,
    /// Listing and usage after 100,000 leases
    History,
    /// A sandbox's gateway
    Egress,
    /// `npm install` through that gateway, against outside
    Install,
    /// The Docker back end, against `docker run` and `docker exec`
    Docker,
}

pub fn run(options: &Options) -> Result<()> {
    let harness =
        options.harness.as_ref().map_or_else(build_harness, |it| Ok(it.canonicalize()?))?;
    let wanted = |group: &&Group| options.groups.is_empty() || options.groups.contains(group);
    let chosen = |kind: &&Kind| options.bridge.is_none_or(|only| only == **kind);
    report::heading();
    for &kind in Kind::value_variants().iter().filter(chosen) {
        for &group in Group::value_variants().iter().filter(wanted) {
            measure(group, kind, &harness, options)?;
        }
    }
    Ok(())
}

/// Each group has a new bridge, so that none pays for what another left behind.
fn measure(group: Group, kind: Kind, harness: &Path, options: &Options) -> Result<()> {
    let scale = options.scale;
    let round_trip = Duration::from_millis(options.round_trip);
    let rig = || Rig::start(kind, harness);
    match (group, kind) {
        (Group::Commands, _) => commands::small(&rig()?, scale),
        (Group::Crowd, _) => crowd::time(&rig()?, scale),
        (Group::Latency, _) => commands::far_away(&rig()?, round_trip),
        (Group::Output, _) => throughput::measure(&rig()?, scale),
        (Group::Tree, _) => sync::tree(&rig()?, Way::Sync, scale),
        (Group::LargeFile, _) => sync::large_file(&rig()?, Way::Sync, scale),
        (Group::Steps, _) => steps::measure(&rig()?, scale),
        (Group::Transfers, _) => transfers::measure(&rig()?, scale),
        (Group::FarPipe, _) => far::measure(&rig()?, Work::FromPipe, scale),
        (Group::FarFile, _) => far::measure(&rig()?, Work::FromFile, scale),
        (Group::FarOutput, _) => far::measure(&rig()?, Work::Output, scale),
        (Group::FarCopyIn, _) => far::measure(&rig()?, Work::CopyIn, scale),
        (Group::FarCopyOut, _) => far::measure(&rig()?, Work::CopyOut, scale),
        (Group::Ports, _) => ports::measure(&rig()?, round_trip, scale),
        (Group::History, Kind::Workerd) => register::history(harness, scale),
        (Group::Register, Kind::Workerd) => register::live(harness, scale),
        (Group::History | Group::Register, Kind::Local) | (_, Kind::Workerd) => Ok(()),
        (Group::Startup, _) => startup::measure(harness),
        (Group::Run, _) => run::measure(harness, options.against.as_deref()),
        (Group::Memory, _) => crowd::memory(&rig()?),
        (Group::Project, _) => project::measure(&rig()?, scale),
        (Group::TreeCopy, _) => sync::tree(&rig()?, Way::Copy, scale),
        (Group::LargeFileCopy, _) => sync::large_file(&rig()?, Way::Copy, scale),
        (Group::FarTcp, _) => far::plain_tcp(scale),
        (Group::Saving, _) => saving::measure(&Rig::on_disk(harness)?, "local", scale),
        (Group::Egress, _) => egress::measure(harness, scale),
        (Group::Install, _) => install::measure(&rig()?),
        (Group::Docker, _) if Engine::is_available() => docker::measure(harness, scale),
        (Group::Docker, _) => {
            ensure!(options.groups.is_empty(), "this needs Docker: {HOW_TO_GET}");
            eprintln!("SKIPPED  the Docker back end: {HOW_TO_GET}");
            Ok(())
        }
    }
}
