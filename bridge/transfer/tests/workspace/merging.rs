//! A pull is a three-way merge, and destroys nothing.

use std::fs;

use bridge_transfer::Selection;

use crate::desk::{Desk, clashes, files, names, sh, versions};

#[test]
fn each_pair_of_changes_has_its_outcome() {
    // What the user does, what the sandbox does, the folder afterwards, and the clashes.
    let cases = [
        ("true", "put f new", "d/x=0 f=new", ""),
        ("put f mine", "true", "d/x=0 f=mine", ""),
        ("true", "rm -r f d", "", ""),
        ("rm -r f d", "true", "", ""),
        ("true", "mv f d/g", "d/g=0 d/x=0", ""),
        ("put f same", "put f same", "d/x=0 f=same", ""),
        ("put f mine", "put f theirs", "d/x=0 f=mine f.sandbox=theirs", "f>f.sandbox"),
        ("put f mine", "chmod +x f", "d/x=0 f=mine", ""),
        ("put f mine", "rm f", "d/x=0 f=mine", "f>"),
        ("rm f", "put f theirs", "d/x=0 f.sandbox=theirs", "f>f.sandbox"),
        ("put n mine", "put n theirs", "d/x=0 f=0 n=mine n.sandbox=theirs", "n>n.sandbox"),
        (
            "put f mine; put f.sandbox old",
            "put f theirs",
            "d/x=0 f=mine f.sandbox=old f.sandbox-2=theirs",
            "f>f.sandbox-2",
        ),
        ("put d/y mine", "rm -r d", "d/y=mine f=0", ""),
        ("rm -r d", "put d/y theirs", "d/y=theirs f=0", ""),
        ("true", "rm -r f d; put d file; put f/x folder", "d=file f/x=folder", ""),
        ("put d/y mine", "rm -r d; put d file", "d/y=mine d.sandbox=file f=0", "d>d.sandbox"),
        ("put f mine", "rm f; put f/x theirs", "d/x=0 f=mine f.sandbox/x=theirs", "f>f.sandbox"),
        ("rm -r d; ln -s .. d", "put d/y theirs", "d=->.. d.sandbox/y=theirs f=0", "d>d.sandbox"),
        ("true", "ln -sf /etc/hostname f", "d/x=0 f=->/etc/hostname", ""),
    ];
    for (ours, theirs, after, clashed) in cases {
        let desk = Desk::synced("put f 0; put d/x 0");
        desk.here(ours);
        desk.there(theirs);
        let pulled = desk.pull(&["."]);
        let case = format!("{ours} | {theirs}");
        assert_eq!((&*files(&desk.local), &*clashes(&pulled)), (after, clashed), "{case}");
        desk.pull(&["."]);
        assert_eq!(files(&desk.local), after, "again, {case}");
    }
}

#[test]
fn a_clash_is_named_until_its_copy_is_deleted_and_then_the_users_choice_stays() {
    let desk = Desk::synced("put f 0");
    desk.here("put f mine");
    desk.there("put f theirs");
    for _ in 0..2 {
        assert_eq!(clashes(&desk.pull(&["."])), "f>f.sandbox");
    }
    desk.here("put f both; rm f.sandbox");
    assert_eq!((&*clashes(&desk.pull(&["."])), &*files(&desk.local)), ("", "f=both"));
}

#[test]
fn uncommitted_work_that_the_sandbox_threw_away_is_saved_by_the_pull() {
    let desk = Desk::synced("put f precious; put d/new precious; ln -s f link");
    desk.there("put f committed; rm -r d link");
    let saved_in = desk.pull(&["."]).saved_in.unwrap();
    assert_eq!(files(&desk.local), "f=committed");
    assert_eq!(files(&saved_in), "d/new=precious f=precious link=->f");
}

#[test]
fn a_second_pull_starts_from_the_first() {
    let desk = Desk::synced("put f 0");
    desk.there("put f 1; put junk 1; put new 1");
    assert_eq!(names(&desk.pull(&["."]).added), "junk new");
    desk.here("put junk mine");
    desk.there("put f 0; put new 2; chmod 700 f");
    assert_eq!(names(&desk.pull(&["."]).updated), "f new");
    assert_eq!(files(&desk.local), "f=0 junk=mine new=2");
    assert_eq!(versions(&desk.local).first_key_value().unwrap().1.1, 0o700);
}

#[test]
fn an_edit_made_while_files_arrive_stays() {
    let desk = Desk::synced("put a 0; put b 0; put c 0");
    desk.there("put a theirs; put b theirs; rm c; put d theirs");
    desk.meanwhile.set(Some("put b mine; put c mine; put d mine"));
    assert_eq!(clashes(&desk.pull(&["."])), "b>b.sandbox c> d>d.sandbox");
    assert_eq!(
        files(&desk.local),
        "a=theirs b=mine b.sandbox=theirs c=mine d=mine d.sandbox=theirs"
    );
}

#[test]
fn what_a_killed_pull_had_fetched_is_not_sent_and_goes_with_the_next() {
    let desk = Desk::synced("put .evermore-0123456789abcdef.part/0 fetched");
    desk.there("put f 1");
    desk.pull(&["."]);
    assert_eq!([files(&desk.local), files(&desk.remote)], ["f=1"; 2]);
}

#[test]
fn without_a_sync_a_pull_replaces_only_what_a_pull_wrote() {
    let desk = Desk::new("put notes mine; put other mine");
    desk.there("put notes theirs; put report 1");
    assert_eq!(clashes(&desk.pull(&["."])), "notes>notes.sandbox");
    desk.replace_sandbox();
    desk.there("put report 2");
    desk.pull(&["."]);
    assert_eq!(files(&desk.local), "notes=mine notes.sandbox=theirs other=mine report=2");
    desk.here("rm report");
    assert_eq!(names(&desk.pull(&["report"]).added), "report");
}

#[test]
fn work_pulled_from_one_sandbox_is_not_replaced_by_anothers() {
    let mut desk = Desk::synced("put f 0");
    let first = (desk.remote.clone(), desk.place.clone());
    (desk.remote, desk.place) = (desk.root.join("second"), desk.state.join("second"));
    fs::create_dir(&desk.remote).unwrap();
    desk.sync();
    desk.there("put f second; put new second");
    desk.pull(&["."]);
    (desk.remote, desk.place) = first;
    desk.there("put f first; put new first");
    assert_eq!(clashes(&desk.pull(&["."])), "f>f.sandbox new>new.sandbox");
}

#[test]
fn a_record_of_one_folder_deletes_nothing_in_another() {
    let desk = Desk::synced("put f 0; put g 0");
    sh(&desk.root, "put other/g 0; put second/h 0");
    desk.there("rm g");
    let other = desk.root.join("other");
    let all = Selection::new(&["."]).unwrap();
    let pulled = desk.workspace().pull(&other, &all).unwrap();
    assert_eq!(pulled.synced_elsewhere.as_ref(), Some(&desk.local));
    assert_eq!(files(&other), "f=0 g=0");
    desk.workspace().sync(&desk.root.join("second"), &mut drop).unwrap();
    desk.pull(&["."]);
    assert_eq!(files(&desk.local), "f=0 g=0 h=0");
}

#[test]
fn nothing_is_written_into_a_git_folder_unless_it_is_named() {
    let desk = Desk::synced("put f 0");
    desk.there("put .git/hooks/pre-commit x; put a/.GiT/config x; put b/.git x; put a/kept 1");
    for pattern in [".", "*", "**"] {
        assert_eq!(names(&desk.pull(&[pattern]).git_left_out), ".git a/.GiT b/.git");
    }
    desk.pull(&["**/pre-commit", ".g?t/hooks"]);
    assert_eq!(files(&desk.local), "a/kept=1 f=0");
    assert!(!desk.local.join(".git/hooks").exists());
    desk.pull(&["a/.GiT", "."]);
    assert_eq!(files(&desk.local), "a/.GiT/config=x a/kept=1 f=0");
}

#[test]
fn edits_to_different_lines_merge_each_time_and_a_sync_then_has_nothing_to_save() {
    let desk = Desk::synced("seq 9 > f; printf '\\0' | cat - f > binary");
    desk.here("sed -i s/1/mine/ f binary");
    desk.there("sed -i s/9/theirs/ f binary; chmod +x f");
    let pulled = desk.pull(&["."]);
    assert_eq!((&*names(&pulled.merged), &*clashes(&pulled)), ("f", "binary>binary.sandbox"));
    assert_eq!(sh(&pulled.saved_in.unwrap(), "echo $(cat f)"), "mine 2 3 4 5 6 7 8 9\n");
    desk.there("sed -i s/theirs/later/ f");
    desk.pull(&["f"]);
    assert_eq!(sh(&desk.local, "test -x f; echo $(cat f)"), "mine 2 3 4 5 6 7 8 later\n");
    assert_eq!(desk.pull(&["f"]), Default::default());
    assert_eq!(desk.sync().saved_in, None);
}

#[test]
fn the_sandboxs_version_of_a_clash_under_a_filter_is_put_where_git_cannot_add_it() {
    let desk = Desk::synced("put .gitattributes 'secret filter=crypt'; put d/secret 0");
    desk.here("put d/secret mine");
    desk.there("put d/secret theirs");
    let beside = desk.pull(&["."]).clashes.remove(0).beside.unwrap();
    assert_eq!(fs::read(&beside).unwrap(), b"theirs");
    assert!(beside.starts_with(&desk.state) && sh(&desk.local, "ls d") == "secret\n");
}

#[test]
fn globs_and_names_select_what_a_shell_would() {
    let cases: [(&[&str], &str, &str); 8] = [
        (&["*.xml"], "a.xml=1", ""),
        (&["**/*.xml"], "a.xml=1 d/b.xml=1 d/e/c.xml=1", ""),
        (&["./d/*/"], "d/b.xml=1 d/e/c.xml=1", ""),
        (&["d/{b,z}.xml", "nope", "d/*.txt"], "d/b.xml=1", "nope d/*.txt"),
        (&["[id].ts"], "[id].ts=1", ""),
        (&["door/e"], "door/e/c.xml=1", ""),
        (&["latest"], "latest=1", ""),
        (&["a.xml/x"], "", "a.xml/x"),
    ];
    for (patterns, after, unmatched) in cases {
        let desk = Desk::synced("true");
        desk.there("for f in a.xml d/b.xml d/e/c.xml '[id].ts'; do put $f 1; done; ln -s d door; ln -s a.xml latest");
        let pulled = desk.pull(patterns);
        assert_eq!(
            (&*files(&desk.local), &*names(&pulled.unmatched)),
            (after, unmatched),
            "{patterns:?}"
        );
    }
    for pattern in ["", "..", "a/../b", "/etc"] {
        assert!(
            Selection::new(&[pattern]).unwrap_err().message().contains("not inside the workspace")
        );
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "macOS takes only UTF-8 names")]
fn names_stay_exact_bytes() {
    let odd = r#"odd="$(printf 'a\377\n b')"; long="$(printf %0255d 0)""#;
    let desk = Desk::synced(&format!("{odd}; put \"$odd\" 0; put $long 0"));
    desk.there(&format!("{odd}; test -f \"$odd\"; put \"$odd\" 1; put $long 1"));
    desk.here(&format!("{odd}; put $long mine"));
    let beside = desk.pull(&["."]).clashes[0].beside.clone().unwrap();
    assert_eq!(fs::read(desk.local.join(beside)).unwrap(), b"1");
    desk.here(&format!("{odd}; grep -q 1 \"$odd\""));
}
