//! What a bridge tells a runner about its lease, before the first command.

use std::sync::Arc;

use bridge_wire::command::check_variables;
use bridge_wire::error::ErrorBody;
use bridge_wire::runner::{Prepare, Prepared};

use super::runner::{Runner, Terms};
use crate::egress;
use crate::lock::lock;

pub async fn prepare(runner: &Arc<Runner>, asked: Prepare) -> Result<Prepared, ErrorBody> {
    let Prepare { generation, journals, lingers, mut env, passage, recording } = asked;
    check_variables(&env).map_err(ErrorBody::invalid)?;
    if let Some(passage) = passage {
        env.extend(egress::open(&passage, runner.folder()).await?);
    }
    let marks = runner.with_journal(|journal, ids| {
        journal.claim(generation.clone(), ids);
        journal.records = journals;
        Ok(journal.found_marks.clone())
    })?;
    *lock(&runner.terms) = Terms { env, lingers };
    runner.record_steps(generation, recording);
    Ok(Prepared { marks })
}
