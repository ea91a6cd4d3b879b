//! Checks that one sandbox of the local bridge can't take its machine.

use anyhow::{Context, Result, bail, ensure};
use bridge_wire::capability::DISK_LIMIT;
use host_sandbox::Command;
use serde_json::json;

use crate::check::{Check, check};
use crate::fixture::{Fixture, Inconclusive, same_bytes, sh_in};

/// Three times the cap.
const TOO_MANY_PROCESSES: u32 = 12_288;
const MOST_SHARED_MEMORY_KIB: u64 = 1 << 20;
const DISK_BYTES: u64 = 16 << 20;

pub fn checks() -> Vec<Check> {
    vec![
        check!("a sandbox has a cap on its processes", processes),
        check!("a sandbox has a cap on its memory", memory),
        check!("a sandbox has a cap on /dev/shm", shared_memory),
        check!("a sandbox is the first that the kernel kills", first_victim),
        check!("a sandbox that outgrows its disk stops, says why and keeps its files", disk)
            .needs(DISK_LIMIT),
    ]
}

async fn text(fixture: &Fixture, script: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&fixture.sh(script).await?).trim().into())
}

async fn processes(fixture: &Fixture) -> Result<()> {
    fixture.local_isolation().await?;
    fixture.needs_perl().await?;
    let (environment, lease) = &fixture.open(json!({})).await?;
    // A child that has ended counts until it is waited for, and takes next to no memory.
    let script = format!(
        r#"for (1..{TOO_MANY_PROCESSES}) {{
            defined($child = fork) or do {{ 1 while wait > 0; print $_ - 1; exit }};
            $child or kill KILL => $$;
        }}
        sleep 10; 1 while wait > 0"#
    );
    match environment.output(lease, &Command::new(["perl", "-e", &script]), b"").await {
        Ok(output) if output.stdout.is_empty() => bail!("it had {TOO_MANY_PROCESSES} at once"),
        Ok(output) => {
            fixture.remark.set(format!("it could start {}", output.stdout.escape_ascii()));
        }
        Err(error) if error.message.contains("processes and threads") => {
            fixture.remark.set("it is stopped if it passes that".into());
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

async fn memory(fixture: &Fixture) -> Result<()> {
    fixture.local_isolation().await?;
    let files = "/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes";
    let limit = text(fixture, &format!("cat {files} 2> /dev/null; true")).await?;
    ensure!(!limit.is_empty(), Inconclusive("it shows no control group of its own".into()));
    let total = text(fixture, r#"read -r _ size _ < /proc/meminfo; echo "$size""#).await?;
    let total_bytes = total.parse::<u64>().context("/proc/meminfo has no total")? << 10;
    let bytes = limit.parse().unwrap_or(u64::MAX);
    ensure!(bytes < total_bytes, "it may use all of the machine's");
    fixture.remark.set(format!("{} MiB", bytes >> 20));
    Ok(())
}

async fn shared_memory(fixture: &Fixture) -> Result<()> {
    fixture.local_isolation().await?;
    let script = r#"file=$(mktemp -p /dev/shm 2> /dev/null) || exit 0; rm "$file"
        stat -f -c '%T %b %S' /dev/shm"#;
    let found = text(fixture, script).await?;
    // One that can't be written, or that is on the disk, takes no memory.
    if let ["tmpfs", blocks, size] = Vec::from_iter(found.split(' '))[..] {
        let kibibytes = (blocks.parse::<u64>()? * size.parse::<u64>()?) >> 10;
        ensure!((1..=MOST_SHARED_MEMORY_KIB).contains(&kibibytes), "it holds {kibibytes} KiB");
    }
    Ok(())
}

async fn first_victim(fixture: &Fixture) -> Result<()> {
    fixture.local_isolation().await?;
    same_bytes(fixture.sh("cat /proc/self/oom_score_adj").await?, "1000\n")
}

async fn disk(fixture: &Fixture) -> Result<()> {
    let (environment, lease) =
        &fixture.open_with(json!({}), |spec| spec.disk_bytes = Some(DISK_BYTES)).await?;
    let bytes = 2 * DISK_BYTES;
    let fill = format!("echo work > ~/note; head -c {bytes} /dev/urandom > ~/large; sleep 30");
    match environment.output(lease, &Command::shell(fill), b"").await {
        Ok(_) => bail!("it ran on with twice as much"),
        Err(error) => ensure!(error.message.contains("disk limit"), error),
    }
    same_bytes(sh_in(environment, lease, "cat ~/note").await?, "work\n")
}
