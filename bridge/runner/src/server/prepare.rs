//! What a bridge tells a runner about its lease, before the first command.

use bridge_wire::command::check_variables;
use bridge_wire::error::ErrorBody;
use bridge_wire::runner::{Prepare, Prepared};

use super::runner::{Runner, Terms};
use crate::lock::lock;

pub async fn prepare(runner: &Runner, asked: Prepare) -> Result<Prepared, ErrorBody> {
    let Prepare { generation, journals, lingers, env, passage } = asked;
    check_variables(&env).map_err(ErrorBody::invalid)?;
    let _ = passage;
    let marks = runner.with_journal(|journal, ids| {
        journal.claim(generation, ids);
        journal.records = journals;
        Ok(journal.found_marks.clone())
    })?;
    *lock(&runner.terms) = Terms { env, lingers };
    Ok(Prepared { marks })
}
