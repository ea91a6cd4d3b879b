//! Reads `tests/fixtures`, whose README says what is there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use end_to_end::raw::{self, HOUR, now, number};
use end_to_end::{Bridge, root};
use serde_json::Value;

const DAY: u64 = 24 * HOUR;

pub fn path(name: &str) -> PathBuf {
    root().join("tests/fixtures").join(name)
}

pub fn bytes(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

pub fn json(name: &str) -> Value {
    serde_json::from_slice(&bytes(name)).unwrap()
}

/// Unpacks an archive, with its modes.
pub fn unpack(name: &str, target: &Path) {
    fs::create_dir_all(target).unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "-xpzf"]).arg(path(name)).current_dir(target);
    assert!(tar.status().unwrap().success());
}

/// Deploys a Worker that only reads and writes what Durable Objects store.
pub fn open_storage(bridge: &Bridge) {
    let worker = root().join("tests/workerd/worker/storage.ts");
    bridge.play(&format!("/redeploy?worker={}", worker.display()));
}

/// Gives the Durable Objects these contents, and deploys today's template over them.
pub fn deploy_over(bridge: &mut Bridge, objects: &Value) {
    open_storage(bridge);
    for (path, contents) in objects.as_object().unwrap() {
        raw::request(&bridge.url, &format!("PUT {path}"), None, contents.to_string().into()).ok();
    }
    bridge.restart();
}

/// One bridge's fixtures, as if they had been written just now.
pub struct Fresh {
    folder: &'static str,
    written_at: u64,
    now: u64,
}

impl Fresh {
    pub fn of(folder: &'static str) -> Self {
        let written_at = number(&json(&format!("{folder}/listed.json"))["leases"][0]["now"]);
        Self { folder, written_at, now: now() }
    }

    /// The name of one of its files, for [`path`] and its kin.
    pub fn name(&self, file: &str) -> String {
        format!("{}/{file}", self.folder)
    }

    /// Moves a time, or the number of a day, that is near the fixture's own. Other numbers stay.
    fn shift(&self, number: u64) -> u64 {
        let day = self.written_at / DAY;
        if number.abs_diff(self.written_at) < 90 * DAY {
            number + self.now - self.written_at
        } else if number.abs_diff(day) <= 10 {
            number + self.now / DAY - day
        } else {
            number
        }
    }

    fn shift_text(&self, text: &str) -> String {
        let is_separator = |c: char| !c.is_ascii_alphanumeric();
        let shift = |piece: &str| {
            let word = piece.trim_end_matches(is_separator);
            match word.parse() {
                Ok(number) if self.shift(number) != number => {
                    format!("{}{}", self.shift(number), &piece[word.len()..])
                }
                _ => piece.into(),
            }
        };
        text.split_inclusive(is_separator).map(shift).collect()
    }

    pub fn json(&self, file: &str) -> Value {
        let text = fs::read_to_string(path(&self.name(file))).unwrap();
        serde_json::from_str(&self.shift_text(&text)).unwrap()
    }

    /// The leases that the release listed, with each fact where today's protocol has it.
    pub fn listing(&self) -> Vec<Value> {
        let mut leases = self.json("listed.json")["leases"].as_array().unwrap().clone();
        for lease in &mut leases {
            lease["spec"]["instanceType"] = lease["instanceType"].take();
            if lease["asleepSince"].is_u64() {
                lease["state"] = "asleep".into();
            }
        }
        leases
    }

    pub fn listed(&self, id: &str) -> Value {
        self.listing().into_iter().find(|lease| lease["id"] == id).unwrap()
    }

    /// Makes `target` the local bridge's state folder.
    pub fn restore_state(&self, target: &Path) {
        let folder = path(&self.name("state"));
        if folder.exists() {
            let mut copy = Command::new("cp");
            assert!(copy.arg("-R").arg(folder.join(".")).arg(target).status().unwrap().success());
        } else {
            unpack(&self.name("state.tar.gz"), target);
        }
        for file in
            entries(&target.join("leases")).into_iter().chain(entries(&target.join("usage")))
        {
            if file.extension().is_some_and(|extension| extension != "vault") {
                let text = self.shift_text(&fs::read_to_string(&file).unwrap());
                let name = self.shift_text(file.file_name().unwrap().to_str().unwrap());
                fs::remove_file(&file).unwrap();
                fs::write(file.with_file_name(name), text).unwrap();
            }
        }
        for sandbox in entries(&target.join("sandboxes")) {
            let Ok(bytes) = fs::read(sandbox.join("expiry")) else { continue };
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            let shifted = Vec::from_iter(words.flat_map(|word| self.shift(word).to_le_bytes()));
            fs::write(sandbox.join("expiry"), shifted).unwrap();
        }
    }
}

/// What is in a folder, if there is one.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}
