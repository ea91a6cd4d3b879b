//! `npm install` of ESLint and TypeScript in a sandbox, against the same on this machine. The
//! registry is on loopback, and has the packages that this repository has installed.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::programs::{Running, in_memory, printed};
use super::report::{ratio, sample};
use super::rig::{Rig, config};
use crate::workspace::root;

/// Prints its port, and ends with its input.
const REGISTRY: &str = r#"
const fs = require("node:fs"), { execFileSync } = require("node:child_process");
const folders = Object.keys(JSON.parse(fs.readFileSync("package-lock.json")).packages);
const versions = new Map(), archives = new Map();
const server = require("node:http").createServer((request, response) => {
  const name = decodeURIComponent(request.url.slice(1));
  if (archives.has(name)) return response.end(archives.get(name)());
  if (!versions.has(name)) return response.writeHead(404).end();
  response.end(JSON.stringify({ name, "dist-tags": {}, versions: versions.get(name) }));
}).listen(0, "127.0.0.1", () => {
  const { port } = server.address();
  for (const folder of folders.filter((it) => it.startsWith("node_modules/") && fs.existsSync(it))) {
    const manifest = JSON.parse(fs.readFileSync(`${folder}/package.json`));
    const file = `${archives.size}.tgz`, pack = ["cz", "--exclude", "./node_modules", "-C", folder, "."];
    let packed;
    archives.set(file, () => (packed ??= execFileSync("tar", pack, { maxBuffer: 1 << 30 })));
    manifest.dist = { tarball: `http://127.0.0.1:${port}/${file}` };
    versions.set(manifest.name, { ...versions.get(manifest.name), [manifest.version]: manifest });
  }
  console.log(port);
});
process.stdin.resume().on("end", () => process.exit());"#;

/// Prints how many nanoseconds npm took, so that the start of a sandbox does not count.
const INSTALL: &str = r#"
    export PATH=/usr/local/bin:/usr/bin:/bin
    project=$(mktemp -dp "$PWD"); cd "$project"; echo '{}' > package.json; start=$(date +%s%N)
    npm install --ignore-scripts --no-audit --no-fund --no-update-notifier --cache cache \
        --noproxy 127.0.0.1 --registry "http://127.0.0.1:$0" eslint typescript >&2
    echo $(($(date +%s%N) - start)); rm -r "$project""#;

pub fn measure(rig: &Rig) -> Result<()> {
    let (_registry, port) =
        Running::start(Command::new("node").args(["-e", REGISTRY]).current_dir(root()))?;
    let folder = in_memory()?;
    let path = folder.path().join("config.json");
    fs::write(&path, config(&rig.url).to_string())?;
    let install = |launcher: &mut Command| {
        let took = printed(launcher.args(["sh", "-ec", INSTALL, &port]).current_dir(&folder))?;
        anyhow::Ok(Duration::from_nanos(took.parse()?))
    };
    let ours = || {
        let mut run = Command::new(&rig.harness);
        install(run.arg("--config").arg(&path).args(["run", "--reach", &port, "--"]))
    };
    let baseline = || install(Command::new("env").args(["-i", "HOME=."]));
    // The registry packs each package when it is first asked for.
    baseline()?;
    ratio(&rig.name("`npm install`, against outside"), &sample(10, ours, baseline)?, Some(1.15));
    Ok(())
}
