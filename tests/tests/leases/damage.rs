//! A record in the local bridge's state folder that can't be read.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use end_to_end::raw::{Client, terms, text, unique};
use end_to_end::{Bridge, Cli, Finished, Kind, TOKEN, eventually, is_alive, signal};
use rustix::process::Signal;
use serde_json::json;

/// All that a bridge logs when it starts on this folder and is stopped.
fn log_of_a_start(folder: &Path) -> String {
    let cli = Cli::default();
    let folder = folder.to_str().unwrap();
    let mut command = cli.command(&["bridge", "--state-dir", folder]);
    let mut bridge = command.env("BRIDGE_AUTH_TOKEN", TOKEN).spawn().unwrap();
    BufReader::new(bridge.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    signal(&mut bridge, Signal::TERM);
    Finished::from(bridge.wait_with_output().unwrap()).stderr
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_damaged_record_is_set_aside_with_its_sandboxs_files_and_the_log_says_where() {
    for kind in [Kind::Plain, Kind::Isolated] {
        let Some(mut process) = Bridge::start(kind, &[]) else { return };
        let bridge = Client::of(&process);
        let [hurt, sound] = ["a", "ab"].map(|id| bridge.put(&json!(id), &terms(json!({}))).ok());
        let marker = unique();
        let command = bridge.leave(&sound, "");
        bridge.sh(&hurt, "echo 'a day of work' > note");
        bridge.start(&hurt, "left", &format!("cat; : {marker}"), true);
        eventually("its command runs", || is_alive(&marker));

        let mut damaged = String::new();
        let mut log = String::new();
        process.restart_after(|folder| {
            let record = folder.join("leases/a.json");
            damaged = fs::read_to_string(&record).unwrap().replace("\"running\"", "\"runing\"");
            fs::write(record, &damaged).unwrap();
            log = log_of_a_start(folder);
        });
        eventually("its processes have ended", || !is_alive(&marker));
        bridge.get("/leases/a").refused(410, "lease_lost");
        bridge.finish(&sound, &command);
        let again = bridge.put(&hurt["id"], &terms(json!({ "generation": hurt["generation"] })));
        bridge.destroy(&again.ok(), "").ok();

        let [place] = &entries(&process.folder().join("set-aside"))[..] else { panic!("{log}") };
        assert!(log.contains(place.to_str().unwrap()) && log.contains("runing"), "{log}");
        assert_eq!(fs::read_to_string(place.join("a.json")).unwrap(), damaged);
        let sandbox = place.join(format!("a.{:.8}", text(&hurt["generation"])));
        let note = fs::read_to_string(sandbox.join("root/workspace/evermore/note"));
        assert_eq!(note.unwrap(), "a day of work\n");
    }
}
