//! Either of today's bridges, started on all that 07f904c stored.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use end_to_end::raw::Client;
use end_to_end::{Bridge, Kind, has_node, has_program, root};
use tempfile::TempDir;

use crate::fixtures::{self, Fresh};
use crate::person::Person;

/// The value that the release was given for the protected variable `KEY`.
pub const SECRET: &str = "made-up-value-of-the-key";

pub struct Upgraded {
    pub process: Bridge,
    pub bridge: Client,
    pub person: Person,
    pub fixture: Fresh,
    _outside: Outside,
}

pub fn fixture_for(kind: Kind) -> Fresh {
    Fresh::of(if kind == Kind::Workerd { "07f904c/cloudflare" } else { "07f904c/local" })
}

impl Upgraded {
    pub fn start(kind: Kind) -> Option<Self> {
        let outside = Outside::start()?;
        let proxy = format!("http://127.0.0.1:{}", outside.port);
        let authority = outside.folder.path().join("ca.crt");
        let variables = [("ALL_PROXY", &*proxy), ("SSL_CERT_FILE", authority.to_str().unwrap())];
        let mut process = Bridge::start(kind, &variables)?;
        let fixture = fixture_for(kind);
        if kind == Kind::Workerd {
            let disks = tempfile::tempdir().unwrap();
            fixtures::unpack(&fixture.name("disks.tar.gz"), disks.path());
            let from = disks.path().display();
            process.play(&format!("/add-snapshots?from={from}&image=image-sandbox:first"));
            process.play(&format!("/internet?port={}", outside.port));
            fixtures::deploy_over(&mut process, &fixture.json("objects.json"));
        } else {
            process.restart_after(|folder| fixture.restore_state(folder));
        }
        let person = Person::using(&process);
        fixtures::unpack(&fixture.name("home.tar.gz"), &person.path(""));
        Some(Self { bridge: Client::of(&process), process, person, fixture, _outside: outside })
    }
}

/// Stands for the internet, on loopback. Its `/who` says whether a request had [`SECRET`].
struct Outside {
    process: Child,
    port: String,
    folder: TempDir,
}

impl Outside {
    fn start() -> Option<Self> {
        if !(has_node() && has_program("openssl") && has_program("curl")) {
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let mut node = Command::new("node");
        node.arg(root().join("tests/tests/egress/outside.ts")).env("TOKEN", SECRET);
        node.current_dir(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = node.spawn().unwrap();
        let ports = BufReader::new(process.stdout.as_mut().unwrap()).lines().next();
        let port = ports.unwrap().unwrap().split(' ').next().unwrap().into();
        Some(Self { process, port, folder })
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        // Waiting closes its input, with which it ends.
        _ = self.process.wait();
    }
}
