use std::path::Path;

use host_harness::{Closed, Command, Environment, LeaseRequest, Result, Sandbox};

/// Tries two versions of a file on copies of `project`, and takes the first.
pub async fn round_trip(environment: Environment, state: &Path, project: &Path) -> Result<()> {
    let environment = environment.with_state_folder(state);
    let request = LeaseRequest::for_run("example");
    let sandbox = Sandbox::open(&environment, &request).await?;
    sandbox.sync(project, |overwritten| eprintln!("{overwritten:?}")).await?;
    let fork = sandbox.fork(&request, 1).await?.remove(0);

    sandbox.run(&Command::shell("echo first > answer")).await?;
    fork.run(&Command::shell("echo second > answer")).await?;
    assert_eq!(sandbox.diff().await?.files().await?[0].path, "answer");
    sandbox.pull(project, &["answer"]).await?;
    assert!(matches!(sandbox.close().await?, Closed::Ended(_, None)));

    // The fork's version was never pulled, so closing saves it.
    let Closed::Ended(_, Some(saved)) = fork.close().await? else { panic!("nothing was saved") };
    assert!(saved.diff().await?.text().await?.ends_with(b"+second\n"));
    Ok(())
}
