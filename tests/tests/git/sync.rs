//! What `--git` sends, what it keeps to itself, and what a second sync does.

use crate::desk::Desk;

#[test]
fn no_hook_credential_or_other_branch_reaches_the_sandbox() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh(r#"git switch -qc private; commit p SECRET; git tag SECRET; git switch -q main; echo SECRET > a; git stash -q
        git remote add origin https://me:SECRET@example.com/repo.git; git remote set-url --push origin https://SECRET@example.com/
        git remote add short work:repo.git; git config --global url.https://SECRET@example.com/.insteadOf work:
        git config http.extraHeader 'Authorization: SECRET'; git config credential.helper '!echo SECRET'
        git config branch.main.remote https://SECRET@example.com/; git config remote.https://SECRET@example.com/.promisor false
        for hook in pre-commit pre-push reference-transaction post-index-change; do
            printf '#!/bin/sh\ntouch ~/ran # SECRET\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        sync; test ! -e ~/ran"#);
    let everything = desk.sh(
        "inside 'git cat-file --batch-all-objects --batch; find . ; find . -type f -exec cat {} +'",
    );
    assert!(everything.contains("zoe@example.com") && !everything.contains("SECRET"));
    assert_eq!(
        desk.sh("inside 'git remote get-url origin; git remote get-url short; ls .git/hooks'"),
        "https://example.com/repo.git\nhttps://example.com/repo.git\n"
    );
}

#[test]
fn a_second_sync_sends_only_new_objects() {
    let Some(desk) = Desk::with_history() else { return };
    // With every pack kept as it came, their sizes are what was sent.
    desk.sh("inside 'git config --global fetch.unpackLimit 1'
        head -c 1000000 /dev/urandom > old; git add old; git commit -qm old
        head -c 1000000 /dev/urandom > staged; git add staged; sync");
    let sent = || -> u64 {
        desk.sh("inside 'cat .git/objects/pack/*.pack | wc -c'").trim().parse().unwrap()
    };
    let first = sent();
    desk.sh("sync");
    assert!(first > 2_000_000 && sent() == first);
    desk.sh("echo three > a; git commit -qm three a; sync");
    assert!((first + 1..first + 5_000).contains(&sent()));
}

#[test]
fn commits_made_inside_outlast_every_sync_until_they_are_merged() {
    let Some(desk) = Desk::with_history() else { return };
    let make = |subject: &str| format!("git commit -q --allow-empty -m {subject}");
    desk.sh(&format!(
        "sync; inside '{}; git switch -q --detach v1; {}'",
        make("branch"),
        make("detached")
    ));
    let warned = desk.attempt("git commit -q --amend -m amended; sync").stderr;
    assert!(warned.contains("the sandbox's main had commits that were never fetched"), "{warned}");
    assert!(
        warned.contains("the sandbox's HEAD had") && warned.contains("`host-harness fetch LEASE`")
    );
    desk.sync_and_compare();

    // Neither what was fetched nor what the user rewrote is worth a warning.
    let quiet = desk.attempt(&format!(
        "inside '{}'; hh fetch $LEASE; sync; git commit -q --amend -m again; sync",
        make("fetched")
    ));
    assert_eq!((quiet.code, &*quiet.stderr), (Some(0), ""));
    desk.sh("hh fetch $LEASE");
    let kept = "git for-each-ref --format='%(subject)' --sort=subject";
    assert_eq!(
        desk.sh(&format!("{kept} \"refs/sandbox/$LEASE/kept-*\"")),
        "branch\ndetached\nfetched\n"
    );

    desk.sh("for tip in $(git rev-parse --glob=sandbox/$LEASE/kept-*); do git merge -q --no-edit $tip; done; sync");
    assert_eq!(desk.sh("inside 'git branch'"), "* main\n");
}

#[test]
fn a_rebase_left_halfway_inside_gives_way_and_loses_nothing() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("sync; inside 'echo mine > b; git commit -qam mine; git tag own; git rebase --onto v1 HEAD~ || :; test -e .git/rebase-merge'");
    desk.sync_and_compare();
    assert_eq!(desk.sh("inside 'git status'"), desk.sh("git status"));
    assert!(desk.sh("hh fetch $LEASE").contains(" mine\n"));
    assert_eq!(desk.sh("inside 'git tag'"), "own\nv1\n");
}

#[test]
fn commits_made_in_a_sandbox_that_ends_with_its_command_are_saved_outside_the_repository() {
    let Some(desk) = Desk::with_history() else { return };
    let before = desk.files();
    assert_eq!(
        desk.attempt("hh run -n --sync . --git -- git describe --abbrev=0 >&2").stderr,
        "v1\n"
    );
    let finished = desk.attempt(
        "hh run -n --sync . --git -- sh -c 'git commit -q --allow-empty -m saved; exit 3'",
    );
    assert_eq!((finished.code, desk.files()), (Some(3), before));
    desk.sh(&finished.stderr.split('`').nth(1).unwrap().replace("host-harness", "hh"));
    assert_eq!(desk.sh("git log --format=%s --glob='sandbox/*/main'"), "saved\ntwo\none\n");
}

#[test]
fn a_file_under_a_filter_is_not_committed_without_it() {
    let Some(desk) = Desk::with_history() else { return };
    let finished = desk.attempt("git config filter.hide.clean 'tr a-z n-za-m'; commit .gitattributes 'key filter=hide'
        commit key plain; sync; inside 'git status --short; echo new > a; git commit -qam new; git show HEAD:key'");
    assert_eq!(finished.stdout, "cynva\n");
    assert!(finished.stderr.contains("leave out changes to 1 file under a filter"), "{finished:?}");
}

#[test]
fn what_git_refuses_or_lacks_is_said_before_anything_changes() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("inside 'touch untouched'; cp -R . ../sound; mkdir ../plain ../sound/part");
    for (script, words) in [
        ("echo junk > .git/index; sync", "index file smaller than expected"),
        ("git config core.repositoryFormatVersion 9; sync", "Expected git repo version"),
        ("cd ../plain; GIT_CEILING_DIRECTORIES=$HOME/../.. sync", "not a git repository"),
        ("cd ../sound/part; sync", "--git --cwd part"),
        ("hh run --git -- true", "--sync"),
    ] {
        let said = desk.refused(script);
        assert!(said.contains(words), "{script}: {said}");
    }
    desk.sh(r#"inside 'mkdir ~/bin; ln -s $(command -v sh) $(command -v ls) ~/bin; echo "PATH=$HOME/bin" > ~/.profile'"#);
    for script in ["cd ../sound; sync", "cd ../sound; hh fetch $LEASE"] {
        let said = desk.refused(script);
        assert!(said.contains("error: the sandbox has no git\n  hint: add git"), "{said}");
    }
    assert_eq!(desk.sh("inside 'ls -A'"), "untouched\n");
}

#[test]
fn syncs_at_the_same_time_take_turns() {
    let Some(desk) = Desk::with_history() else { return };
    let describe = "hh run --lease $LEASE -n --sync . --git -- git describe --abbrev=0 2>&1";
    assert_eq!(desk.sh(&format!("for _ in 1 2 3; do {describe} & done; wait")), "v1\nv1\nv1\n");
}

#[test]
fn an_interrupted_sync_ends_git_in_the_sandbox_and_the_next_one_succeeds() {
    let Some(desk) = Desk::with_history() else { return };
    // A git that waits in the middle of the fetch, and says so.
    let stall = r##"mkdir ~/bin; mkfifo ~/reached; echo "PATH=$HOME/bin:$PATH" > ~/.profile
        printf "#!/bin/sh\ncase \"\$*\" in *--update-shallow*) echo \$\$ > ~/reached; sleep 600;; esac; exec %s \"\$@\"" $(command -v git) > ~/bin/git
        chmod +x ~/bin/git"##;
    desk.sh(&format!("inside '{stall}'"));
    let finished = desk.attempt(
        r#""$HARNESS" --config ../config.json run --lease $LEASE -n --sync . --git -- touch ran &
        stalled=$(inside 'timeout 120 cat ~/reached'); kill $!; wait $! || echo $?
        inside "kill -0 $stalled 2>/dev/null || echo ended; rm ~/.profile; ls"; ls $TMPDIR"#,
    );
    assert_eq!((&*finished.stdout, &*finished.stderr), ("143\nended\na\nb\n", ""));
    desk.sync_and_compare();
}
