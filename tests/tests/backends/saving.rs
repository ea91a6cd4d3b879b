//! Sleeps, forks and snapshots, as requests to a rig's bridge.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::client::{Client, Reply};
use crate::rig::{Backend, Rig, generation};

fn reference(id: &str) -> Value {
    json!({ "id": id, "generation": generation(id) })
}

impl Rig {
    /// A lease that sleeps when it is idle.
    #[track_caller]
    pub fn sleeper(&self, id: &str, spec: Value) -> Client {
        self.acquire_with(id, json!({ "spec": spec, "sleeps": true })).ok();
        self.at(id)
    }

    #[track_caller]
    pub fn sleep(&self, id: &str) {
        assert_eq!(self.at(id).call("POST /sleep", json!({})).ok()["state"], "asleep");
    }

    #[track_caller]
    pub fn fork(&self, source: &str, id: &str) -> Client {
        self.acquire_with(id, json!({ "spec": { "forkOf": reference(source) } })).ok();
        self.at(id)
    }

    pub fn snapshot(&self, source: &str, name: &str) -> Reply {
        let capture = json!({ "lease": reference(source), "key": generation(name) });
        self.client().call(&format!("PUT /snapshots/{name}"), capture)
    }

    pub fn delete_snapshot(&self, name: &str) {
        self.client().call(&format!("DELETE /snapshots/{name}"), json!({})).ok();
    }

    pub fn folder_of(&self, id: &str) -> PathBuf {
        let name = format!("state/sandboxes/{id}.{:.8}", generation(id));
        self.cli.path("").canonicalize().unwrap().join(name)
    }

    /// What the engine lists with `docker ps` or `docker images` that came from this lease.
    pub fn listed(&self, command: &str, id: &str, format: &str) -> Vec<String> {
        let filter = format!("label=host-harness.sandbox={}", self.folder_of(id).display());
        let listed = self.docker(&[command, "--all", "--filter", &filter, "--format", format]);
        listed.lines().map(String::from).collect()
    }

    /// Whether no folder, copy or container is left, nor any image that was made from these leases.
    pub fn is_bare(&self, ids: &[&str]) -> bool {
        let copies = std::fs::read_dir(self.cli.path("state/copies")).into_iter().flatten().count();
        let has_images = |id: &&str| !self.listed("images", id, "{{.ID}}").is_empty();
        copies == 0
            && self.sandbox_folders().is_empty()
            && (self.backend == Backend::Bubblewrap
                || self.containers() == 0 && !ids.iter().any(has_images))
    }
}

/// Makes files of every kind, in each place that a command can write in.
pub const AWKWARD_FILES: &str = r#"
    set -e; mkdir -p ~ /var/tmp; cd /workspace
    echo home > ~/note; echo tmp > /tmp/note; echo top > /note
    mkdir -p tree/empty tree/closed/inner tree/sticky; cd tree
    printf '#!/bin/sh\n' > 'a b'; chmod 4751 'a b'; echo odd > "$(printf '\377-')"
    echo linked > one; ln one two; ln one closed/inner/three
    ln -s /etc/passwd outward; ln -s nowhere dangling; mkfifo -m 640 fifo
    echo middle | dd of=sparse bs=1024 seek=4096 2> /dev/null; truncate -s 8M sparse
    echo secret > unreadable; echo deep > closed/inner/file
    touch -d '2001-02-03 04:05:06' one unreadable empty closed fifo
    chmod 1777 sticky; chmod 0 unreadable closed/inner closed
"#;

/// Prints all that is to be kept of those. It must open the closed ones, and closes them again.
pub const DESCRIBE: &str = r#"
    set -e; cat ~/note /tmp/note /note; cd /workspace/tree
    for closed in unreadable closed closed/inner; do stat -c %a $closed; chmod 700 $closed; done
    find . -type d -exec stat -c '%n %a %Y' {} + | sort
    find . ! -type d -exec stat -c '%N %F %a %h %s %Y' {} + | sort
    find . -type f -exec cksum {} + | sort; test one -ef closed/inner/three
    chmod 0 unreadable closed/inner closed
"#;
