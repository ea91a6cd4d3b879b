//! Every shape of repository reads the same in a sandbox, and takes a commit back from it.

use crate::desk::Desk;

/// Turns the repository into `../origin`, and leaves the working folder empty.
const ORIGIN: &str = "mkdir d e; commit d/f three; commit e/f four; commit d/f five
    mkdir ../origin; mv .git * ../origin; origin=file://$PWD/../origin\n";

/// Compares both ends after each step, and then commits inside and merges that.
#[track_caller]
fn makes_the_round_trip(steps: &[&str]) {
    let Some(desk) = Desk::with_history() else { return };
    for step in steps {
        desk.sh(step);
        desk.sync_and_compare();
    }
    let made =
        desk.sh("inside 'echo new > made; git add -A; git commit -qm made; git rev-parse HEAD'");
    desk.sh("hh fetch $LEASE");
    assert_eq!(desk.sh("git rev-parse sandbox/$LEASE/HEAD"), made);
    let commit = desk.sh(
        "git log -1 --format='%an <%ae>' sandbox/$LEASE/HEAD; git show sandbox/$LEASE/HEAD:made",
    );
    assert_eq!(commit, "Zoë O'Neil <zoe@example.com>\nnew\n");
    desk.sh("git fsck --no-dangling");
}

#[test]
fn a_dirty_tree_keeps_what_is_staged_apart_from_what_is_not() {
    makes_the_round_trip(&[
        r#"echo staged > a; git add a; echo unstaged >> a; git mv b 'b moved'; echo x > untracked
        echo x > later; git add -N later; echo x > "$(printf 'odd\377\n"')"; git add odd*; git update-index --split-index"#,
        "git commit -qm three; git reset -q --soft HEAD~; git update-index --assume-unchanged a",
    ]);
}

#[test]
fn an_unborn_branch_gets_its_first_commit() {
    makes_the_round_trip(&["rm -rf .git; git init -q -b trunk", "git add a"]);
}

#[test]
fn a_head_is_detached_and_attached_again_and_branches_take_each_others_names() {
    makes_the_round_trip(&[
        "git switch -qc topic",
        "git switch -q --detach v1",
        "git branch -m topic topic/zoë; git switch -q topic/zoë",
        "git switch -q --detach; git tag -d v1; git tag -am v2 v2",
    ]);
}

#[test]
fn a_merge_in_conflict_is_finished_inside() {
    makes_the_round_trip(&[
        "git switch -qc other v1; commit a theirs; git switch -q main; commit a ours; git merge -q other || :",
    ]);
}

#[test]
fn a_linked_worktree_brings_the_main_repositorys_rules() {
    makes_the_round_trip(&[&format!(
        "{ORIGIN}git -C ../origin worktree add -q -b linked $PWD; echo '*.log' > ../origin/.git/info/exclude
        mkdir -p ~/.config/git; echo '*.tmp' > ~/.config/git/ignore; touch x.log x.tmp; inside 'touch x.log x.tmp'"
    )]);
}

#[test]
fn a_shallow_clone_deepens_as_the_local_one_does() {
    makes_the_round_trip(&[
        &format!("{ORIGIN}git clone -q --depth 1 $origin ."),
        "git fetch -q --deepen 2",
    ]);
}

#[test]
fn a_sparse_and_partial_clone_sends_what_it_has_and_asks_its_remote_for_nothing() {
    makes_the_round_trip(&[
        &format!(
            "{ORIGIN}git clone -q --sparse --filter=blob:none $origin .; git sparse-checkout set --sparse-index e"
        ),
        "git sparse-checkout add d; echo edited > d/f",
    ]);
}

#[test]
fn a_clone_without_old_trees_and_behind_its_upstream_says_so() {
    makes_the_round_trip(&[&format!(
        "{ORIGIN}git clone -q --filter=tree:0 $origin .; git reset -q --hard HEAD~"
    )]);
}

#[test]
fn a_repository_of_sha_256_keeps_its_ids() {
    makes_the_round_trip(&[
        "rm -rf .git; git init -q --object-format=sha256; commit a one; git add b",
    ]);
}

#[test]
fn submodules_go_at_any_depth_and_their_commits_come_back() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("git clone -q . ../inner; git clone -q . ../outer
        (cd ../outer; git submodule add -q $PWD/../inner refs; git commit -qm inner)
        git submodule add -q ../outer 'lib/my outer'; git submodule add -q ../inner unused; git commit -qm both
        git submodule update -q --init --recursive; git submodule deinit -q unused; echo dirty > 'lib/my outer/a'");
    desk.sync_and_compare();
    let made =
        desk.sh("inside 'cd lib/*/refs; git commit -q --allow-empty -m deep; git rev-parse HEAD'");
    let printed = desk.sh("hh fetch $LEASE");
    let merge = printed.lines().find_map(|line| line.strip_prefix("to merge:  ")).unwrap();
    desk.sh(&merge.replace("LEASE", "$LEASE"));
    assert_eq!(desk.sh("git -C lib/*/refs rev-parse HEAD"), made);
    desk.sync_and_compare();
}
