//! `init`: the Cloudflare bridge's template, ready to deploy.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use host_harness::random;
use serde_json::json;

use super::global::{Global, Outcome};
use super::print::{self, refusal};

include!(concat!(env!("OUT_DIR"), "/template.rs"));

/// The lease core, which the Worker imports as a wasm module.
pub const LEASE_CORE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/leases.wasm"));

/// Where the npm package has the static runner, from the folder that has this program.
const PACKAGED_RUNNER: &str = "../../bridge-template/runner/evermore-runner";
const GITIGNORE: &str = "node_modules\n.wrangler\n.dev.vars*\n.env*\n";
const STEPS: [&str; 4] = [
    "npm install",
    "npx wrangler login",
    "npx wrangler deploy",
    "npx wrangler secret put BRIDGE_AUTH_TOKEN",
];

#[derive(Args)]
pub struct Init {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self, global: &Global) -> Outcome {
        let folder = &self.folder;
        if folder.read_dir().map_or(folder.exists(), |mut entries| {
            entries.any(|entry| !entry.is_ok_and(|entry| entry.file_name() == ".git"))
        }) {
            return Err(refusal(
                format!("{} exists and is not an empty folder", folder.display()),
                "name a new folder; nothing was written",
            ));
        }
        let packaged = std::env::current_exe()
            .ok()
            .and_then(|program| fs::read(program.parent()?.join(PACKAGED_RUNNER)).ok());
        let runner = if packaged.is_some() { "prebuilt" } else { "source" };
        for (name, text) in WORKER {
            write(
                &folder.join(name),
                text.replace("\nARG RUNNER=prebuilt\n", &format!("\nARG RUNNER={runner}\n")),
            )?;
        }
        write(&folder.join("core/leases.wasm"), LEASE_CORE)?;
        write(&folder.join(".gitignore"), GITIGNORE)?;
        match packaged {
            Some(binary) => write(&folder.join("runner/evermore-runner"), binary)?,
            None => write_runner_source(&folder.join("runner/source"))?,
        }

        let token = random::token()?;
        if global.json {
            return print::json(&json!({ "folder": folder.to_string_lossy(), "runner": runner, "bridgeAuthToken": token, "steps": STEPS })).map(|()| 0);
        }
        let folder = folder.display();
        let steps = STEPS.join("\n    ");
        print::line(format!(
            "Wrote the bridge to {folder}. Deploying it takes the Workers Paid plan, Node and Docker.
In that folder, run these, and paste the token when the last one asks for it:

    {steps}

Then fill in the form under Company Settings -> Environments:

    Bridge URL     the https://… address that `wrangler deploy` prints
    Bridge token   {token}

The token is saved nowhere, so copy it now. Check the deployment with
`host-harness doctor --config FILE`, where FILE has bridgeBaseUrl and bridgeAuthToken."
        ))?;
        Ok(0)
    }
}

/// A workspace of only the runner's crates, for the image to compile.
fn write_runner_source(folder: &Path) -> Result<()> {
    for (name, text) in RUNNER_SOURCE {
        let members = text
            .split_once("\nmembers = [")
            .and_then(|(before, rest)| Some((before, rest.split_once(']')?.1)));
        match members.filter(|_| *name == "Cargo.toml") {
            Some((before, after)) => {
                write(&folder.join(name), format!("{before}\nmembers = [\"bridge/*\"]{after}"))?
            }
            None => write(&folder.join(name), text)?,
        }
    }
    Ok(())
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.with_context(|| format!("{} can't be written", path.display()))
}
