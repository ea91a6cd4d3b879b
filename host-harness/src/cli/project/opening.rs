//! Finding, making or replacing a project's sandbox.

use std::path::Path;

use anyhow::Result;
use host_harness::words::kept_in_words;
use host_harness::{
    Environment, LeaseRequest, LeaseState, LeaseView, Mount, Sandbox, delete_snapshot, random,
};

use super::file::NAME;
use super::network;
use super::record::{Held, Record};
use super::site::Site;
use super::wanted::Wanted;
use crate::cli::interrupts::Interrupts;
use crate::cli::print::{self, refusal};
use crate::cli::target::Target;
use crate::cli::{acquiring, command_ids, progress};

/// How much of the folder's name is in the lease's.
const NAME_CHARACTERS: usize = 24;

/// The lease of the record, unless that has ended.
pub async fn live(environment: &Environment, record: &Record) -> Result<Option<LeaseView>> {
    let Some(id) = &record.lease else { return Ok(None) };
    let view = progress::during("finding the sandbox", environment.show_if_known(id)).await?;
    let view = view.filter(|view| view.lease.id == *id);
    let has_ended = |view: &LeaseView| matches!(view.state, LeaseState::Ending | LeaseState::Ended);
    let ended = view.iter().filter(|view| has_ended(view));
    ended.flat_map(|view| &view.history.kept).map(kept_in_words).for_each(print::note);
    Ok(view.filter(|view| !has_ended(view)))
}

/// A sandbox that has what is wanted, awake. `found` is the one that the project has.
pub async fn open(
    (site, target): (&Site, &Target),
    wanted: &Wanted,
    (record, found): (&mut Held, Option<LeaseView>),
    interrupts: &mut Interrupts,
) -> Result<LeaseView> {
    let environment = &target.environment;
    clear_unfinished(environment, record).await?;
    let origin = ["image", "from"].map(|key| site.file.value(key).map(String::from)).into();
    let Some(view) = found else {
        let lease = record.lease.clone().map_or_else(|| new_name(site.root()), Ok)?;
        let shape = wanted.shape.clone();
        let tools = wanted.tools_digest();
        **record = Record { lease: Some(lease.clone()), tools, shape, origin, ..Record::default() };
        record.save()?;
        let request = LeaseRequest { name: Some(lease), ..wanted.request.clone() };
        return acquire(target, request, interrupts).await;
    };
    refuse_other_origin(&view, wanted, &record.origin, &origin)?;
    record.origin = origin;
    environment.check(&view.lease, &LeaseRequest::by_hand(acquiring::RUN)).await?;
    let is_busy = view.running_commands().any(|command| {
        command_ids::kind_and_name(&command.id).is_none_or(|it| it.0 != command_ids::SERVICE)
    });
    let cause = match () {
        () if record.shape != wanted.shape => Some("the sandbox was made with other settings"),
        () if !target.is_local || has_mounts(&view, &wanted.request.spec.mounts) => None,
        () if is_busy => {
            print::warning("the sandbox is busy, so it keeps the toolchains that it was made with");
            None
        }
        () => Some("the sandbox was made with other toolchains"),
    };
    match cause {
        Some(cause) if is_busy => Err(refusal(
            format!("{cause}, and can't be made anew while commands run in it"),
            "`host-harness lease show` lists them, and `host-harness kill` ends one",
        )),
        Some(cause) => {
            print::note(format!("{cause}, so its files move to a new one"));
            replace((site, target), wanted, (record, view), interrupts).await
        }
        None if view.state == LeaseState::Asleep => {
            let sandbox = Sandbox::of(environment, view.lease);
            interrupts.or_fail(progress::during("waking the sandbox", sandbox.wake())).await??;
            Ok(environment.show(sandbox.id()).await?)
        }
        None => Ok(view),
    }
}

fn new_name(root: &Path) -> Result<String> {
    let folder = root.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let name = Vec::from_iter(words).join("-");
    let name = if name.is_empty() { "project".into() } else { format!("{name:.NAME_CHARACTERS$}") };
    Ok(format!("{}-{}", name.trim_end_matches('-'), random::hex::<4>()?))
}

/// Files can't be moved from one image to another.
fn refuse_other_origin(
    view: &LeaseView,
    wanted: &Wanted,
    (had_image, had_snapshot): &(Option<String>, Option<String>),
    (image, snapshot): &(Option<String>, Option<String>),
) -> Result<()> {
    let problem = match &wanted.request.spec.image {
        Some(named) if view.spec.image.as_ref() != Some(named) => {
            format!("the project's sandbox was not made in the image {named}")
        }
        _ if had_snapshot != snapshot || had_image.is_some() && image.is_none() => {
            format!("the project's sandbox was made when {NAME} had another `image` or `from`")
        }
        _ => return Ok(()),
    };
    let hint = "`host-harness lease destroy` saves its unpulled work and ends it; the next command makes a new one";
    Err(refusal(print::harmless(&problem), hint))
}

/// One that has gone from this machine, such as a toolchain that was removed, would fail a wake.
fn has_mounts(view: &LeaseView, wanted: &[Mount]) -> bool {
    let has = &view.spec.mounts;
    let is_had = |it: &Mount| has.iter().any(|had| had.inside == it.inside && had.host == it.host);
    wanted.iter().all(is_had) && has.iter().all(is_there)
}

fn is_there(mount: &Mount) -> bool {
    Path::new(&mount.host).exists()
}

async fn acquire(
    target: &Target,
    mut request: LeaseRequest,
    interrupts: &mut Interrupts,
) -> Result<LeaseView> {
    let environment = &target.environment;
    // Elsewhere than on this machine, only a lease that starts with a list can be closed later.
    if !target.is_local && request.spec.allowed_hosts.is_none() {
        request.spec.allowed_hosts = Some(vec![network::ANY_HOST.into()]);
        if environment.assess(&request).await.is_err() {
            request.spec.allowed_hosts = None;
        }
    }
    let sandbox = acquiring::open(target, request, &[], interrupts).await?;
    let sandbox = sandbox.ok_or_else(Interrupts::failure)?;
    Ok(environment.show(sandbox.id()).await?)
}

/// The old lease is left asleep, since its history would end with it.
async fn replace(
    (site, target): (&Site, &Target),
    wanted: &Wanted,
    (record, old): (&mut Held, LeaseView),
    interrupts: &mut Interrupts,
) -> Result<LeaseView> {
    let environment = &target.environment;
    let name = new_name(site.root())?;
    let mut request = LeaseRequest { name: Some(name.clone()), ..wanted.request.clone() };
    request.spec.snapshot = Some(name.clone());
    if record.hosts.is_some() && request.spec.network.is_none() {
        request.spec.allowed_hosts = old.spec.allowed_hosts.filter(|hosts| !hosts.is_empty());
    }
    if record.shape == wanted.shape {
        // It keeps its earlier toolchains too, so that going back to one takes no further copy.
        let new = request.spec.mounts.clone();
        let meets = |one: &Mount, other: &Mount| Path::new(&one.inside).starts_with(&other.inside);
        let is_apart = |it: &Mount| new.iter().all(|new| !meets(it, new) && !meets(new, it));
        let kept = old.spec.mounts.into_iter().filter(|it| is_apart(it) && is_there(it));
        request.spec.mounts.extend(kept);
    }
    environment.assess(&request).await?;
    record.unfinished = Some(name.clone());
    record.save()?;
    let old = Sandbox::of(environment, old.lease);
    let copying = async {
        environment.sleep(old.lease(), false).await?;
        old.snapshot(&name).await
    };
    progress::during("copying the sandbox's files", copying).await?;
    let made = acquire(target, request, interrupts).await;
    if made.is_ok() {
        record.lease = Some(name);
        record.shape = wanted.shape.clone();
        record.tools = wanted.tools_digest();
        record.runs.clear();
        record.save()?;
        print::note(format!(
            "the old one sleeps with its history; `host-harness lease destroy {}` frees its room",
            old.id()
        ));
    }
    let cleared = clear_unfinished(environment, record).await;
    made.and_then(|view| cleared.map(|()| view))
}

/// Nothing has run in a lease that never became the project's.
async fn clear_unfinished(environment: &Environment, record: &mut Held) -> Result<()> {
    let Some(name) = record.unfinished.clone() else { return Ok(()) };
    if record.lease.as_ref() != Some(&name)
        && let Some(view) = environment.show_if_known(&name).await?
    {
        Sandbox::of(environment, view.lease).discard().await?;
    }
    progress::during("clearing the copy away", delete_snapshot(environment, &name)).await?;
    record.unfinished = None;
    record.save()
}
