//! Benchmarks. Each drives the real binary, and in the same run measures a baseline that can't be
//! beaten. `docs/performance.md` has the figures.

mod commands;
mod docker;
mod egress;
mod files;
mod history;
mod ports;
mod relay;
mod report;
mod rig;
mod saving;
mod startup;
mod throughput;
mod worker;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;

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
    /// The round trip of the relay, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 50)]
    round_trip: u64,
    /// Measure this host-harness, and build none
    #[arg(long, value_name = "FILE")]
    harness: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    Startup,
    Commands,
    Latency,
    Output,
    Files,
    Ports,
    Saving,
    History,
    Egress,
    Docker,
}

pub fn run(options: &Options) -> Result<()> {
    let harness = options.harness.clone().map_or_else(build_harness, Ok)?;
    let wanted = |group| options.groups.is_empty() || options.groups.contains(&group);
    report::heading();
    if wanted(Group::Startup) {
        startup::measure(&harness)?;
    }
    let on_bridges = [Group::Commands, Group::Latency, Group::Output, Group::Files, Group::Ports];
    let chosen = |kind| options.bridge.is_none_or(|only| only == kind);
    for &kind in Kind::value_variants()
        .iter()
        .filter(|&&kind| chosen(kind) && on_bridges.into_iter().any(wanted))
    {
        let rig = Rig::start(kind, &harness)?;
        if wanted(Group::Commands) {
            commands::small(&rig, options.scale)?;
        }
        if wanted(Group::Latency) {
            commands::far_away(&rig, Duration::from_millis(options.round_trip))?;
        }
        if wanted(Group::Output) {
            throughput::measure(&rig, options.scale)?;
        }
        if wanted(Group::Files) {
            files::measure(&rig, options.scale)?;
        }
        if wanted(Group::Ports) {
            ports::measure(&rig, Duration::from_millis(options.round_trip), options.scale)?;
        }
    }
    if wanted(Group::Saving) && chosen(Kind::Local) {
        saving::measure(&Rig::start(Kind::Local, &harness)?, "local", options.scale)?;
    }
    if wanted(Group::History) && chosen(Kind::Workerd) {
        history::measure(&harness, options.scale)?;
    }
    if wanted(Group::Egress) && chosen(Kind::Local) {
        egress::measure(&harness, options.scale)?;
    }
    if wanted(Group::Docker) && chosen(Kind::Local) {
        if Engine::is_available() {
            docker::measure(&harness, options.scale)?;
        } else {
            ensure!(options.groups.is_empty(), "this needs Docker: {HOW_TO_GET}");
            eprintln!("SKIPPED  the Docker back end: {HOW_TO_GET}");
        }
    }
    Ok(())
}
