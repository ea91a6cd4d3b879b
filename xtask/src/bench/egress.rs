//! A sandbox's traffic through its gateway, against the same from this machine.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::programs::direct;
use super::report::{ratio, row, sample};
use super::rig::{Rig, config};

/// Answers `/N` with N MiB over HTTPS, on two ports, and ends with its input.
const SERVER: &str = r#"
const fs = require("node:fs"), block = Buffer.alloc(1 << 20);
const identity = { key: fs.readFileSync("host.key"), cert: fs.readFileSync("host.crt") };
const serve = () => new Promise((listening) => {
  const server = require("node:https").createServer(identity, async (request, response) => {
    let left = Number(request.url.slice(1).split("?")[0]);
    response.setHeader("content-length", left * block.length);
    while (left-- > 0) await new Promise((written) => response.write(block, written));
    response.end();
  }).listen(0, "127.0.0.1", () => listening(server.address().port));
});
Promise.all([serve(), serve()]).then((ports) => console.log(ports.join(" ")));
process.stdin.resume().on("end", () => process.exit());"#;
const CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    $new -subj /CN=bench -keyout ca.key -out ca.crt
    $new -subj /CN=host -keyout host.key -out host.crt -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
const REQUESTS: usize = 1000;

pub fn measure(harness: &std::path::Path, scale: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    direct(Command::new("sh").args(["-ec", CERTIFICATES]).current_dir(&folder))?;
    let mut server = Command::new("node")
        .args(["-e", SERVER])
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut ports = String::new();
    BufReader::new(server.stdout.as_mut().context("no stdout")?).read_line(&mut ports)?;
    let (open, protected) = ports.trim().split_once(' ').context("the server did not start")?;

    let authority = folder.path().join("ca.crt");
    let rig = Rig::trusting(harness, &authority)?;
    let path = folder.path().join("config.json");
    std::fs::write(&path, config(&rig.url).to_string())?;
    // Each prints how long its requests took, so that the start of a sandbox does not count.
    let curl = ["curl", "-q", "-sSf", "-o", "/dev/null", "-w", "%{time_total}\n"];
    let ours = |options: &str, url: &str| {
        let mut run = Command::new(harness);
        run.arg("--config").arg(&path).env("KEY", "benchmark-value");
        median(run.arg("run").args(options.split(' ')).arg("--").args(curl).arg(url))
    };
    let baseline = |url: &str| {
        let mut run = Command::new("env");
        median(run.args(curl).args(["--noproxy", "*", "--cacert"]).arg(&authority).arg(url))
    };

    let listed = format!("--allow-host localhost:{open} --secret KEY=localhost:{protected}");
    for (way, options, port) in [
        ("with no allow-list", &format!("--reach {open}"), open),
        ("tunnelled", &listed, open),
        ("decrypted", &listed, protected),
    ] {
        let url = format!("https://localhost:{port}/{}", scale << 10);
        let samples = sample(5, || ours(options, &url), || baseline(&url))?;
        ratio(&rig.name(&format!("a download of {scale} GiB, {way}")), &samples, Some(2.0));

        let url = format!("https://localhost:{port}/0?[1-{REQUESTS}]");
        let (through, straight) = sample(5, || ours(options, &url), || baseline(&url))?;
        let work = rig.name(&format!("the time added to a request on an open connection, {way}"));
        let added = through.median() - straight.median();
        row(&work, &through.shown(), &straight.shown(), added, " ms", Some(1.0));
    }
    drop(server.stdin.take());
    Ok(server.wait().map(drop)?)
}

/// The median of the times that a command prints.
fn median(command: &mut Command) -> Result<Duration> {
    let output = command.stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "curl failed: {}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout)?;
    let mut times = printed.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    times.sort_by(f64::total_cmp);
    Ok(Duration::from_secs_f64(*times.get(times.len() / 2).context("curl printed no time")?))
}
