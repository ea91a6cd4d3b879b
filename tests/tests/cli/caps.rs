//! What keeps one sandbox from taking the machine.

use end_to_end::{Cli, eventually, has_bubblewrap};

use crate::words;

#[test]
fn a_sandbox_has_a_capped_dev_shm_and_is_the_first_that_the_kernel_kills() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let size = cli.ok(&["run", "--", "sh", "-c", "df -k --output=size /dev/shm | tail -n 1"]);
    let kibibytes: u64 = size.trim().parse().unwrap();
    assert!((1..=1 << 20).contains(&kibibytes), "{size}");
    assert_eq!(cli.ok(&words("run -- cat /proc/self/oom_score_adj")), "1000\n");
}

#[test]
fn a_sandbox_that_outgrows_its_disk_is_stopped_says_why_and_gives_its_work_back() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    cli.ok(&words("lease acquire --name full --disk 64M"));
    cli.ok(&["run", "--lease", "full", "--", "sh", "-c", "echo work > note"]);
    let fill = "head -c 100000000 /dev/zero > large; sleep 120";
    let ran = cli.run(&["run", "--lease", "full", "--", "sh", "-c", fill]);
    assert_ne!(ran.code, Some(0), "{ran:?}");
    eventually("it sleeps", || cli.json(&words("lease show full"))["state"] == "asleep");
    let said = ran.stderr + &cli.ok(&words("lease show full"));
    let copied = cli.run(&words("cp full:note note"));
    cli.ok(&words("lease destroy --force full"));
    assert!(said.contains("--disk") && said.contains("64 MiB"), "{said}");
    assert_eq!(copied.code, Some(0), "{copied:?}");
    assert_eq!(std::fs::read_to_string(cli.path("note")).unwrap(), "work\n");
}

#[test]
fn a_single_command_that_outgrows_its_disk_still_has_its_results_pulled() {
    if !has_bubblewrap() {
        return;
    }
    let cli = Cli::default();
    let fill = "echo result > out.txt; head -c 100000000 /dev/zero > /tmp/large; sleep 120";
    let ran = cli.run(&[&words("run --disk 64M --pull out.txt -- sh -c")[..], &[fill]].concat());
    assert!(ran.code == Some(125) && ran.stderr.contains("disk limit of 64 MiB"), "{ran:?}");
    assert_eq!(std::fs::read_to_string(cli.path("out.txt")).unwrap(), "result\n");
}
