//! The receiver's turns: say what differs, then take in the entries.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::{Origin, Result};
use crate::job::{Direction, Job};
use crate::mapping::{Meter, Progress, Totals};
use crate::place::Place;
use crate::stream::{Input, Output};
use crate::survey::{Difference, survey};
use crate::trail::Allowance;
use crate::turn::Turn;
use crate::unpack::{Intake, unpack};

/// Where the mappings land, once it is this transfer's turn to write there.
pub(crate) fn places(job: &Job, is_stopped: &dyn Fn() -> bool) -> Result<(Vec<Place>, Turn)> {
    let places = job.tasks.iter().map(|task| Place::of(&task.mapping, job.direction));
    let places = places.collect::<Result<Vec<_>>>()?;
    let turn =
        Turn::take(&places.iter().map(|place| &*place.path).collect::<Vec<_>>(), is_stopped)?;
    Ok((places, turn))
}

pub(crate) fn receive(
    job: &Job,
    places: &[Place],
    input: &mut Input,
    output: &mut Output,
    progress: &mut dyn FnMut(Progress),
) -> Result<Totals> {
    let files = input.number()?;
    Allowance::entries(job.limits.max_entries).take(files)?;
    let mut differences = Vec::new();
    if input.flag()? {
        let mut entries = Allowance::entries(job.limits.max_entries);
        let mut earlier = BTreeSet::new();
        for (task, place) in job.tasks.iter().zip(places) {
            let is_stable = !overlaps(&place.path, &earlier);
            earlier.insert(&*place.path);
            differences.push(survey(job, task, place, is_stable, input, &mut entries)?);
        }
        for difference in &differences {
            output.list(difference, |output, difference| difference.write(output))?;
        }
        output.end_turn()?;
        if differences.iter().all(Option::is_none) {
            return Ok(Meter::start(0, progress).totals);
        }
    } else {
        differences.extend(places.iter().map(|place| Some(Difference::everything(place))));
    }

    let total_bytes = input.number()?;
    Allowance::bytes(job.limits.max_bytes).take(total_bytes)?;
    let mut intake = Intake {
        job,
        input,
        meter: Meter::start(total_bytes, progress),
        entries: Allowance::entries(job.limits.max_entries),
        bytes: Allowance::bytes(job.limits.max_bytes),
    };
    for ((task, place), difference) in job.tasks.iter().zip(places).zip(&mut differences) {
        if let Some(difference) = difference {
            unpack(task, place, difference, &mut intake).map_err(|error| match error.origin {
                Origin::Mismatch if !lands_alike_again(job, places) => {
                    error.with_origin(Origin::Here)
                }
                _ => error,
            })?;
        }
    }
    // This saves the indexes, which must come before the host hears that its push is done.
    drop(differences);
    if job.direction == Direction::Push {
        output.flag(true)?;
        output.end_turn()?;
    }
    Ok(intake.meter.totals)
}

/// As with `cp -r`, a folder that became its target would go into it at a second try.
fn lands_alike_again(job: &Job, places: &[Place]) -> bool {
    let again = job.tasks.iter().map(|task| Place::of(&task.mapping, job.direction));
    again.zip(places).all(|(again, first)| again.is_ok_and(|again| again.path == first.path))
}

/// Whether `target` is at, above or below one of `others`.
fn overlaps(target: &Path, others: &BTreeSet<&Path>) -> bool {
    // Paths sort name by name, so whatever is below the target comes straight after it.
    others.range::<&Path, _>(target..).next().is_some_and(|next| next.starts_with(target))
        || target.ancestors().any(|above| others.contains(above))
}
