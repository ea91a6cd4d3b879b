// Each of the host's ways that `host/worker/src/quirks` makes up for, or reads a run from.
// When one of these fails for a later host, that code is to be changed or deleted.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { MODULES } from "./rig/account.ts";

const TARGET = "adapter-utils/dist/execution-target.js";
const LAUNCHER = "adapter-utils/dist/github-launcher.js";
const RUNTIME = "adapter-utils/dist/sandbox-managed-runtime.js";
const ENGINE = "adapter-utils/dist/acpx-engine/execute.js";
const HEARTBEAT = "server/dist/services/heartbeat.js";
const NATIVE = "server/dist/services/native-runtime/native-session-executor.js";
const TRANSPORT = "server/dist/vendor/paperclip-runner/live/runnerd-codex-transport.js";

const QUIRKS: [what: string, file: string, sign: RegExp][] = [
  [
    "keeps its files in the workspace",
    RUNTIME,
    /join\(workspaceRemoteDir, "\.paperclip-runtime", input\.adapterKey\)/,
  ],
  [
    "writes Claude's settings into the project",
    ENGINE,
    /join\(input\.cwd, "\.claude", "settings\.local\.json"\)/,
  ],
  [
    "passes over the folders that the worker looks into",
    RUNTIME,
    /_NAMES = \[\s+"node_modules",\s+"vendor",\s+"dist",\s+"build",\s+"out",\s+"coverage",\s+"\.next",\s+"\.turbo",\s+"\.cache",\s+\]/,
  ],
  [
    "deletes what its copy of the workspace lacks",
    "adapter-utils/dist/workspace-restore-merge.js",
    /entry\.kind !== "dir" && !source\.entries\.has\(relative\)/,
  ],
  [
    "names the checkout's folder to git when it makes its clone",
    "adapter-utils/dist/git-workspace-sync.js",
    /\["fetch", "--depth=1", input\.localDir, tempRef\]/,
  ],
  [
    "removes its copy of the workspace once it has applied that",
    RUNTIME,
    /withTempDir\("paperclip-sandbox-restore-"/,
  ],
  [
    "resets the checkout's index",
    "adapter-utils/dist/git-workspace-sync.js",
    /input\.localDir, \["reset", "--quiet", "HEAD", "--", "\."\]/,
  ],
  ["has launchers that are CommonJS", LAUNCHER, /env node\nconst fs = require\(/],
  ["sets git's identity to nothing", LAUNCHER, /GIT_AUTHOR_NAME: '', GIT_AUTHOR_EMAIL: ''/],
  ["starts an ACP adapter in a login shell", ENGINE, /args: \["-lc", `exec /],
  [
    "sends its environment with a look-up",
    "adapter-claude-local/dist/server/acp.js",
    /Resolvable\(trimmed, .*process\.env\)/,
  ],
  ["sends Codex's key in a file", "adapter-codex-local/dist/server/codex-home.js", /OPENAI_API_KEY: apiKey/],
  [
    "gives Codex's MCP token under a key that Codex ignores",
    "adapter-codex-local/dist/server/codex-home.js",
    /`headers = \{ Authorization/,
  ],
  [
    "permits Claude none of its MCP tools",
    "adapter-claude-local/dist/server/permissions.js",
    /^(?![^]*mcp__)[^]*"--allowedTools"/,
  ],
  ["names its tools by its own address", HEARTBEAT, /mcpEndpoint: `\$\{baseUrl\}\/mcp\/runtime-tools`/],
  [
    "has a proxy that outlives an error",
    TARGET,
    /process\.exitCode = 1;\s+socket\.end\(\);[^]*if \(!exiting\) process\.exit\(1\)/,
  ],
  [
    "quotes the script of a failed command",
    "adapter-utils/dist/command-managed-runtime.js",
    /requireSuccessfulResult\(result, script\)/,
  ],
  [
    "copies back only HEAD's commits",
    "adapter-utils/dist/git-workspace-sync.js",
    /update-ref \$\{exportRef\} HEAD/,
  ],
  ["releases no warm run that succeeds", HEARTBEAT, /status === "succeeded" \? desired : "stop_and_retain"/],
  ["takes one version of Codex for its Runner", NATIVE, /_PINS = \{[^}]*codex: "0\.153\.4"/],
  [
    "does not stage the daemon that it has",
    NATIVE,
    /explicitRemoteBinary \?\? defaultCapabilityRunnerdBinary/,
  ],
  [
    "names the scripts that start and watch its daemon",
    NATIVE,
    /"paperclip-runner-launch",\s+input\.processIdentityPath,\s+identityNonce,[^]*"paperclip-runner-monitor"[^]*"paperclip-runner-diagnostics"/,
  ],
  ["takes one failed poll for its daemon's end", NATIVE, /observed\.exitCode === 0 && !observed\.timedOut/],
  [
    "starts a daemon again unless its log has a certain word",
    TRANSPORT,
    /\/transport_reconnect_grace_exceeded\/i\.test\(detail\)/,
  ],
  [
    "keeps the sandbox's variables from the Runner's shell",
    "server/dist/vendor/paperclip-runner/drivers/codex/codex-security-config.js",
    /shell_environment_policy\.include_only/,
  ],
  [
    "keeps the Runner's workspace on the word of a stamp",
    "server/dist/services/native-runtime/native-workspace-sync.js",
    /priorStamp\.hostSha256 === currentHostSha256 &&\s+\(await remoteStampMatches/,
  ],
];

for (const [what, file, sign] of QUIRKS) {
  test(`the host ${what}`, () => {
    assert.ok(sign.test(readFileSync(join(MODULES, "@paperclipai", file), "utf8")), `${file} has changed`);
  });
}
