//! `diff` prints what a pull would change, as a patch.

use end_to_end::{Kind, has_program};
use serde_json::{Value, json};

use crate::desk::Desk;

const TREE: &str = r#"seq 100 > text; seq 200 300 > moved; printf 'a\r\nb\r\n' > crlf; printf 'caf\351' > latin
    head -c 3000 /dev/urandom > binary; touch gone script becomes-folder becomes-link; ln -s text link; ln -s / was-link
    mkdir becomes-file; echo x > becomes-file/x; echo x > 'with space'
    "#;

const EDITS: &str = r#"echo "trailing " >> text; mkdir new; mv moved new/place; printf "a\r\nc\r\n" > crlf; printf "th\351" > latin
    head -c 10 /dev/urandom >> binary; rm -r gone becomes-* link was-link; chmod +x script; touch empty
    mkdir becomes-folder was-link; echo x > becomes-folder/x; echo x > was-link/bin; echo x > becomes-file
    ln -s text becomes-link; ln -s /nowhere link; echo y > "with space"
    for name in "\377" "a\nb" "a\tb" "q\"\\\\" "\055x" "zo\303\253"; do echo x > "./$(printf "$name")"; done
    "#;

/// Each file's name, kind, content and whether it can be run.
const LISTING: &str = r#"find . -name .git -prune -o -type l -printf '%p %l\n' -o -type f -perm -100 -print -o -type f -exec cksum {} + | sort"#;

const SYNC: &str = "hh run --lease $LEASE -n --sync . -- true\n";

#[test]
fn every_kind_of_change_applies_with_no_repository_and_whatever_the_config() {
    let Some(desk) = Desk::on(Kind::Plain) else { return };
    assert_eq!(desk.sh(&format!("{TREE}{SYNC}hh diff $LEASE; hh diff $LEASE --stat")), "");
    desk.sh(&format!("inside '{EDITS}'"));
    let plain = desk.sh("hh diff $LEASE");
    // Of a clash, the patch has what the sandbox did to the file as it was sent.
    desk.sh(r#"cp -a . ../as-sent; rm binary; echo mine > text; cp ~/.gitconfig ../config
        printf '[diff]\nnoprefix\nexternal=false\ncontext=0\n[color]\nui=always\n[core]\nautocrlf\nquotePath=false\n' >> ~/.gitconfig
        mkdir -p ~/.config/git; echo '* -diff' > ~/.config/git/attributes"#);
    assert_eq!(desk.sh("GIT_DIFF_OPTS=-u0 GIT_DIR=nowhere hh diff $LEASE | tee ../patch"), plain);
    let applied = desk
        .sh(&format!("mv ../config ~/.gitconfig; cd ../as-sent; git apply ../patch; {LISTING}"));
    assert_eq!(applied, desk.sh(&format!("inside \"{LISTING}\"")));
}

#[test]
fn a_sandbox_can_hide_no_line_from_review() {
    let Some(desk) = Desk::on(Kind::Plain).filter(|_| has_program("script")) else { return };
    desk.sh(&format!(
        r#"{SYNC}inside 'echo "* -diff" > .gitattributes; printf "bad\033[2K\rgood\n" > file'"#
    ));
    let shown = desk
        .sh(r#"script -qec "$HARNESS --config ../config.json diff $LEASE" /dev/null < /dev/null"#);
    assert!(shown.contains("+bad?[2K?good\r\n"), "{shown:?}");
}

#[test]
fn the_summary_counts_lines_and_leaves_out_what_git_ignores() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh(r"commit .gitignore out; sync; inside 'seq 2 >> a; git commit -qam a; head -c 9 /dev/zero > c; touch out'");
    assert_eq!(
        desk.sh("hh diff $LEASE --stat"),
        " a |   2 ++\n c | Bin 0 -> 9 bytes\n 2 files changed, 2 insertions(+)\n create mode 100644 c\n"
    );
    assert_eq!(
        serde_json::from_str::<Value>(&desk.sh("hh --json diff $LEASE")).unwrap(),
        json!({ "files": [
            { "path": "a", "added": 2, "removed": 0 },
            { "path": "c", "added": null, "removed": null },
        ] })
    );
}

#[test]
fn the_patch_of_a_repositorys_subfolder_applies_there() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh(&format!(
        "mkdir part; cd part; commit a old; {SYNC}inside 'echo new > a'; hh diff $LEASE | git apply"
    ));
    assert_eq!(desk.sh("cat a part/a"), "one\nnew\n");
}

#[test]
fn a_lease_that_was_never_synced_has_nothing_to_compare_with() {
    let Some(desk) = Desk::on(Kind::Plain) else { return };
    let said = desk.refused("hh diff $LEASE");
    assert!(said.contains("hint:") && said.contains("--dry-run"), "{said}");
}

#[test]
fn the_patch_is_of_the_paths_that_are_named_or_between_two_leases() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("sync; inside 'echo 1 | tee a b'; hh lease fork $LEASE --name other");
    desk.sh("hh run --lease other -n -- sh -c 'echo 2 > b; echo 2 > other'");
    let changed = |arguments: &str| desk.sh(&format!("echo $(hh diff {arguments} | grep '^[-+]')"));
    assert_eq!(changed("$LEASE a"), "--- a/a +++ b/a -one +1\n");
    assert_eq!(changed("$LEASE other b"), "--- a/b +++ b/b -1 +2\n");
    assert_eq!(changed("other -- other"), "--- /dev/null +++ b/other +2\n");
    assert!(desk.refused("hh diff $LEASE typo").contains("nothing in the workspace matches typo"));
    assert!(desk.refused("touch other; hh diff $LEASE other").contains("both a lease and a path"));
    desk.sh("rm other; hh lease destroy other");
    assert_eq!(changed("other b"), "--- a/b +++ b/b -two +2\n");
}

#[test]
fn the_summary_has_only_the_sizes_of_a_large_file() {
    let Some(desk) = Desk::on(Kind::Plain) else { return };
    desk.sh(&format!("truncate -s 20000000 large; {SYNC}inside 'printf ab >> large'"));
    assert_eq!(desk.sh("hh diff $LEASE --stat"), " large | Bin 20000000 -> 20000002 bytes\n");
}

#[test]
fn what_a_patch_cannot_show_is_named() {
    let Some(desk) = Desk::with_history() else { return };
    desk.sh("sync; inside 'umask 022; chmod 666 a; chmod +x b; mkdir empty full; touch full/new'");
    let said = desk.attempt("hh diff $LEASE").stderr;
    assert_eq!(
        said,
        "note: a patch can't show these modes and empty folders: a (666), empty (755)\n"
    );
}
