//! Copies that a person asks for: as `cp -r`, with guards that the host's own transfers lack.

use std::path::Path;

use crate::content::Partials;
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::job::{Direction, Job};
use crate::links::ForeignLinks;
use crate::mapping::{Limits, Mapping, Totals};
use crate::place::Place;
use crate::sandbox::{Sandbox, ask};
use crate::session::Session;
use crate::trail::{as_bytes, is_git};

/// The exclude pattern for `.git` in any letter case.
const ANY_GIT: &str = ".[gG][iI][tT]";

/// Copies into the sandbox, and follows no sandbox's link out of the source. `state` is the folder
/// in which such links are remembered.
pub fn copy_in(sandbox: &dyn Sandbox, mapping: &Mapping, state: &Path) -> Result<Totals> {
    let links = ForeignLinks::load(state)?;
    links.check_source(&mapping.source)?;
    let mut job = Job::new(Direction::Push, std::slice::from_ref(mapping), Limits::PUSH)?;
    job.foreign_links = Some(links);
    run(sandbox, &mut job)
}

/// Copies out of the sandbox, without any `.git` below the source.
pub fn copy_out(sandbox: &dyn Sandbox, mapping: &Mapping, state: &Path) -> Result<Totals> {
    let mut mapping = mapping.clone();
    mapping.exclude.push(ANY_GIT.into());
    let mut job = Job::new(Direction::Pull, std::slice::from_ref(&mapping), Limits::default())?;
    job.foreign_links = Some(ForeignLinks::load(state)?);
    let has_git = |path: &Path| path.iter().any(|name| is_git(as_bytes(name.as_ref())));
    let place = Place::of(&mapping, Direction::Pull)?.path;
    let named = std::path::absolute(&mapping.target).unwrap_or_default();
    if has_git(&place) && !has_git(&named) && !mapping.source_name().is_some_and(has_git) {
        return Err(Error::new(
            format_args!("{} leads into a .git folder, by a link", mapping.target.display()),
            format_args!("if you do mean to write {}, give that path", place.display()),
        ));
    }
    run(sandbox, &mut job)
}

/// Copies from one sandbox to another, by way of a private temporary folder.
pub fn copy_across(from: &dyn Sandbox, to: &dyn Sandbox, mapping: &Mapping) -> Result<Totals> {
    let scratch = Scratch::within(&std::env::temp_dir())?;
    let holder = scratch.path.join("copy/");
    let outward = Mapping { target: holder.clone(), ..mapping.clone() };
    let mut job = Job::new(Direction::Pull, &[outward], Limits::default())?;
    let place = Place::of(&job.tasks[0].mapping, Direction::Pull)?;
    run(from, &mut job).inspect_err(|_| Partials::at(&place.path).discard())?;
    let source = holder.join(mapping.source_name().unwrap_or(Path::new(".")));
    let inward = Mapping { source, target: mapping.target.clone(), ..Mapping::default() };
    run(to, &mut Job::new(Direction::Push, &[inward], Limits::PUSH)?)
}

fn run(sandbox: &dyn Sandbox, job: &mut Job) -> Result<Totals> {
    ask(sandbox, |format, reader, writer| {
        job.format = format;
        let mut session = Session::new(reader, writer);
        let progress = &mut |step| sandbox.progress(step);
        match job.direction {
            Direction::Push => session.push(job, progress),
            Direction::Pull => session.pull(job, progress, &|| sandbox.is_stopped()),
        }
    })
}
