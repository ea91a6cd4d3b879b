//! What the host's Runner needs of a sandbox. Without it a run would fail late, and not say why.

use bridge_wire::capability;
use bridge_wire::lease::Isolation;
use bridge_wire::spec::Network;

use crate::call::Call;
use crate::dialect::native::look_up;
use crate::error::{Error, Kind, Result, one_line};
use crate::types::lease::Lease;
use crate::wit::Command;
use crate::{capabilities, commands};

/// What the daemon that comes with the host is built for.
const PROCESSOR: &str = "x86_64";
const OLDEST_GLIBC: (u32, u32) = (2, 39);
const LOCAL_IMAGE: &str = "set the environment's image to node:24-trixie, which needs Docker or Podman, and `--allow-image node:24-trixie` on a `host-harness bridge` of your own";
const TEMPLATE_IMAGE: &str = "build the bridge's image on node:24-trixie-slim, as the Dockerfile of `host-harness init` does";
/// Prints the processor and the C library, or nothing if the sandbox has a daemon of its own.
const DESCRIBE: &str = r#"for host in paperclip evermore; do
  if [ -x "/opt/$host-runner/bin/$host-runnerd" ] || command -v "$host-runnerd" >/dev/null; then exit; fi
done
echo "$(uname -m) $(getconf GNU_LIBC_VERSION 2>/dev/null)""#;

pub async fn check(call: &Call<'_>, lease: &Lease) -> Result<()> {
    capabilities::require_for(lease, capability::INGRESS)?;
    let record = look_up(call, &lease.id).await?;
    let hint = if record.bridge.kind == "local" { LOCAL_IMAGE } else { TEMPLATE_IMAGE };
    let refuse = |need: String| {
        let message = format!("the host's Runner needs {need}");
        Error::new(Kind::Unsupported, "unfit_for_runner", message).with_hint(hint)
    };
    if matches!(record.bridge.isolation, Isolation::Landlock | Isolation::None)
        || record.spec.network == Some(Network::Shared)
    {
        let need = "a network of its own for its fixed port, and this sandbox has its machine's";
        return Err(refuse(need.into()));
    }
    let command = Command {
        argv: ["sh", "-c", DESCRIBE].map(String::from).into(),
        timeout_ms: Some(30_000),
        control_traffic: true,
        ..Command::default()
    };
    let (_, system) = commands::capture(call, lease, command).await?;
    match lack_of(&system) {
        None => Ok(()),
        Some(Lack::Processor(found)) => {
            Err(refuse(format!("an x86-64 processor, and this sandbox has {found}"))
                .with_hint("use a bridge on Cloudflare, or put a daemon for it in the image"))
        }
        Some(Lack::Glibc(found)) => {
            let (major, minor) = OLDEST_GLIBC;
            Err(refuse(format!("glibc {major}.{minor} or later, and this sandbox has {found}")))
        }
    }
}

/// With what the sandbox has instead.
#[derive(Debug, PartialEq, Eq)]
enum Lack {
    Processor(String),
    Glibc(String),
}

fn lack_of(system: &str) -> Option<Lack> {
    let mut words = system.split_whitespace();
    let processor = words.next()?;
    if processor != PROCESSOR {
        return Some(Lack::Processor(one_line(processor)));
    }
    let version = words.nth(1).unwrap_or("none");
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let found = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    (found < OLDEST_GLIBC).then(|| Lack::Glibc(one_line(version)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_is_judged_by_its_processor_and_the_numbers_of_its_glibc() {
        for (system, lack) in [
            ("", None),
            ("x86_64 glibc 2.39\n", None),
            ("x86_64 glibc 2.40.9000\n", None),
            ("x86_64 glibc 3.0\n", None),
            ("x86_64 glibc 2.36\n", Some(Lack::Glibc("2.36".into()))),
            ("x86_64 glibc 2.4\n", Some(Lack::Glibc("2.4".into()))),
            ("x86_64 \n", Some(Lack::Glibc("none".into()))),
            ("aarch64 glibc 2.41\n", Some(Lack::Processor("aarch64".into()))),
        ] {
            assert_eq!(lack_of(system), lack, "{system}");
        }
    }
}
