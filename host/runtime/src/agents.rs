//! The WIT's `agents`: the steps of a coding agent's run.

use crate::bindings::{Command, Lease, Recipe, RunTerms, Status};
use crate::console::Console;
use crate::environment::{Environment, RESUME_LIMIT, invoke};
use crate::error::{Error, ErrorKind, Result};

impl Environment {
    /// How a person runs the agent whose program has this name.
    pub async fn recipe(&self, program: &str) -> Result<Recipe> {
        Ok(invoke!(self, RESUME_LIMIT, agents.call_recipe_of(program))?)
    }

    pub async fn run_terms(&self, lease: &Lease) -> Result<RunTerms> {
        Ok(invoke!(self, RESUME_LIMIT, agents.call_terms(lease))?)
    }

    /// Hands the bridge the values of these protected variables, and gives their placeholders.
    pub async fn protect(
        &self,
        lease: &Lease,
        variables: &[(String, String)],
    ) -> Result<Vec<String>> {
        Ok(invoke!(self, self.usual_limit(), agents.call_protect(lease, variables))?)
    }

    /// As [`execute`](Self::execute), for the command that starts the agent. The bridge keeps the
    /// lease's files from then until [`conclude`](Self::conclude) says that they were fetched.
    pub async fn launch(
        &self,
        lease: &Lease,
        command: &Command,
        console: Console,
    ) -> Result<Status> {
        Ok(invoke!(self, self.limit_of(command), agents.call_launch(lease, command; console))?)
    }

    /// Why the bridge has ended the run's commands; none if it has not, or does not say.
    pub async fn why_stopped(&self, lease: &Lease) -> Option<Error> {
        let ask = async { Result::Ok(invoke!(self, RESUME_LIMIT, agents.call_why_stopped(lease))) };
        Some(Error::of(ErrorKind::Other, ask.await.ok()??))
    }

    /// Notes that the run is over, and logs its cost.
    pub async fn conclude(&self, lease: &Lease, fetched: bool) -> Result<()> {
        Ok(invoke!(self, self.usual_limit(), agents.call_conclude(lease, fetched))?)
    }
}
