//! What is set aside before the host's copy back.

use std::pin::pin;
use std::time::Duration;

use host_harness::git::Repository;

use crate::desk::Desk;

#[tokio::test]
async fn what_was_staged_is_staged_again_once_another_git_has_unlocked_the_index() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("git mv a renamed");
    let repository = Repository::around(&desk.cli.path("work")).await.unwrap();
    let set_aside = repository.set_aside(repository.top(), &[], "why").await.unwrap().unwrap();
    desk.sh("git reset -q; touch .git/index.lock");

    let mut staging = pin!(repository.stage_again(&set_aside));
    let early = tokio::time::timeout(Duration::from_millis(500), &mut staging).await;
    assert!(early.is_err(), "{early:?}");
    desk.sh("rm .git/index.lock");
    staging.await.unwrap();
    assert_eq!(desk.sh("git status --short"), "R  a -> renamed\n");
}
