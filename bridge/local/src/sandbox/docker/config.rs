//! What a sandbox's container is made of.

use std::path::{Path, PathBuf};

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigCgroupnsModeEnum, Mount,
    MountBindOptions, MountType,
};

use crate::sandbox::folder::{HANDOVER, STATIC_RUNNER};
use crate::sandbox::plan::{Container, HOST_NAME, MOST_PROCESSES, Plan};

const OURS_INSIDE: &str = "/.evermore";
const RUNNER_INSIDE: &str = "/.evermore/runner";
const HANDOVER_INSIDE: &str = "/.evermore/handover";
/// The label that gives a container's folder, by which a person can list ours.
pub const LABEL: &str = "host-harness.sandbox";
/// The label that gives all that can't be changed once a container is made.
pub const SHAPE_LABEL: &str = "host-harness.shape";

/// The runner is the first process, and root, as it is on Cloudflare.
pub fn body(folder: &Path, container: &Container, plan: &Plan) -> ContainerCreateBody {
    let limits = plan.limits;
    let network_mode = if plan.has_machines_ports { "host" } else { "none" };
    let words = |words: &[&str]| Some(words.iter().map(|word| (*word).to_owned()).collect());
    let ours = [(STATIC_RUNNER, RUNNER_INSIDE), (HANDOVER, HANDOVER_INSIDE)]
        .map(|(name, inside)| bind(&folder.join(name).to_string_lossy(), inside, false));
    let asked = container.view.mounts.iter().map(|it| bind(&it.host, &it.inside, it.writable));
    let shape = serde_json::json!([
        folder.to_string_lossy(),
        network_mode,
        container.view,
        limits,
        plan.has_gateway
    ]);
    let labels = [(LABEL, folder.to_string_lossy().into()), (SHAPE_LABEL, shape.to_string())];
    // As a mount, our folder can't be replaced by something that the next start would fail on.
    let covered = container.view.covered.iter().map(PathBuf::as_path);
    let covers = covered.chain([Path::new(OURS_INSIDE)]).map(|path| Mount {
        typ: Some(MountType::TMPFS),
        target: Some(path.to_string_lossy().into()),
        ..Default::default()
    });
    let memory = limits.and_then(|it| it.memory_bytes).map(|it| it.try_into().unwrap_or(i64::MAX));
    let milli_cpus = limits.and_then(|it| it.milli_cpus).map(i64::from);
    let host_config = HostConfig {
        init: Some(false),
        mounts: Some(asked.chain(covers).chain(ours).collect()),
        network_mode: Some(network_mode.into()),
        extra_hosts: (!plan.has_machines_ports).then(|| vec![format!("{HOST_NAME}:127.0.1.1")]),
        memory: plan.memory_bytes().try_into().ok().or(memory),
        shm_size: plan.shared_memory_bytes().try_into().ok(),
        oom_score_adj: Some(1000),
        // Memory and swap together.
        memory_swap: memory,
        // Docker refuses a number of CPUs above the machine's, and takes the same as a quota.
        cpu_period: milli_cpus.map(|_| 100_000),
        cpu_quota: milli_cpus.map(|milli| milli * 100),
        // The runner checks the limits there.
        cgroupns_mode: limits.map(|_| HostConfigCgroupnsModeEnum::PRIVATE),
        pids_limit: Some(MOST_PROCESSES.into()),
        // The runner gives these up once it has made its link to the gateway.
        cap_add: words(&["NET_ADMIN", "NET_RAW"]).filter(|_| plan.has_gateway),
        cap_drop: words(if plan.has_gateway { &["MKNOD"] } else { &["MKNOD", "NET_RAW"] }),
        // SELinux would keep the runner from its keeper's socket, and commands from their mounts.
        security_opt: words(&["no-new-privileges", "label=disable"]),
        ..Default::default()
    };
    ContainerCreateBody {
        image: Some(container.image.clone()),
        entrypoint: words(&[RUNNER_INSIDE]),
        cmd: words(&["--handover", HANDOVER_INSIDE, "--listen", "stdin"]),
        hostname: (!plan.has_machines_ports).then(|| HOST_NAME.into()),
        user: Some("0:0".into()),
        working_dir: Some("/".into()),
        healthcheck: Some(HealthConfig { test: words(&["NONE"]), ..Default::default() }),
        labels: Some(labels.map(|(name, value)| (name.into(), value)).into()),
        host_config: Some(host_config),
        ..Default::default()
    }
}

fn bind(host: &str, inside: &str, writable: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(host.into()),
        target: Some(inside.into()),
        read_only: Some(!writable),
        // Before Docker 25, what is mounted under a read-only folder stays writable.
        bind_options: Some(MountBindOptions {
            non_recursive: Some(!writable),
            ..Default::default()
        }),
        ..Default::default()
    }
}
