// Runs a command on a machine of its own: a network with only loopback, a /tmp and a process table.
// There the models' hosts and the package registries are names of a local address, under an authority made here.
//
//   node offline.ts COMMAND [ARG]...
//
// The one thing that leads outside is the socket of mirror.ts, which serves packages.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { certify } from "../../../workerd/rig/certificates.ts";
import { ADDRESS, AUTHORITIES, FOLDER_VARIABLE, HOSTS } from "./names.ts";
import { startMirror } from "./mirror.ts";

const folder = mkdtempSync("/var/tmp/evermore-offline-");
chmodSync(folder, 0o755);
const names = Object.values(HOSTS);
const authority = await certify(folder, "authority", "-addext", "keyUsage=critical,keyCertSign");
await certify(
  folder,
  "internet",
  ...["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"],
  ...["-addext", `subjectAltName=${[...names, "localhost"].map((name) => `DNS:${name}`).join(",")}`],
);
writeFileSync(join(folder, "authorities"), `${readFileSync(AUTHORITIES)}${authority.cert}`);
writeFileSync(
  join(folder, "hosts"),
  `127.0.0.1 localhost ${execFileSync("hostname")}${ADDRESS} ${names.join(" ")}\n`,
);
const mirror = await startMirror(join(folder, "mirror.sock"));

// The real host's PostgreSQL keeps a lock file in /tmp, and Codex refuses a /tmp that is a bind mount.
const prepare = `set -e
  ip link set lo up
  ip route add local ${ADDRESS} dev lo
  mount -t tmpfs tmpfs /tmp
  mount --bind "$${FOLDER_VARIABLE}/hosts" /etc/hosts
  mount --bind "$${FOLDER_VARIABLE}/authorities" ${AUTHORITIES}
  "$@"`;
const namespaces = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"];
const kept = Object.entries(process.env).filter(([name]) =>
  /^(PATH|CI|EVERMORE_TEST_\w+|KEEP_TEST_FILES)$/.test(name),
);
const EVERMORE_TEST_RUSTUP = execFileSync("rustup", ["show", "home"], { encoding: "utf8" }).trim();
const child = spawn("unshare", [...namespaces, "sh", "-c", prepare, "sh", ...process.argv.slice(2)], {
  env: { ...Object.fromEntries(kept), [FOLDER_VARIABLE]: folder, TMPDIR: folder, EVERMORE_TEST_RUSTUP },
  stdio: "inherit",
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill("SIGKILL"));
const [code] = await once(child, "exit");
mirror.close();
if (!process.env.KEEP_TEST_FILES) rmSync(folder, { recursive: true, force: true });
process.exit(code ?? 1);
