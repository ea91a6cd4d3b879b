// Bundles the template and runs it on workerd, set up from the template's own wrangler.jsonc.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";

import { build, type Plugin } from "esbuild";

import { writeCore } from "./core.ts";

/** Null unsets one. */
export type Variables = Record<string, string | null | undefined>;

interface WranglerConfig {
  compatibility_date: string;
  compatibility_flags?: string[];
  vars: Record<string, string>;
  containers: { images: Record<string, unknown> }[];
  durable_objects: { bindings: { name: string; class_name: string }[] };
}

const BINARY = (createRequire(import.meta.url)("workerd") as { default: string }).default;
const WRANGLER = JSON.parse(
  readFileSync(
    join(import.meta.dirname, "../../../bridge/cloudflare/wrangler.jsonc"),
    "utf8",
  ).replace(/^\s*\/\/.*$/gm, ""),
) as WranglerConfig;

export const VARIABLE_NAMES = [
  "BRIDGE_AUTH_TOKEN",
  "BRIDGE_AUTH_TOKEN_NEXT",
  "MAX_LIFETIME",
  "MAX_DAILY_COST_USD",
  "PRICES",
  ...Object.keys(WRANGLER.vars),
];

/** The rig's servers on loopback that the Worker is bound to. */
interface Ports {
  engine: number;
  internet: number;
}

export class Workerd {
  port: number;
  readonly #folder: string;
  readonly #ports: Ports;
  readonly #onCrash: () => void;
  readonly #wasmModules = new Set<string>();
  #firstEntry = "";
  #variables: Variables = WRANGLER.vars;
  #running: { child: ChildProcess; closed: Promise<unknown> } | undefined;

  constructor(folder: string, port: number, ports: Ports, onCrash: () => void) {
    this.#folder = folder;
    this.port = port;
    this.#ports = ports;
    this.#onCrash = onCrash;
  }

  /** Without an `entry`, it is the first one again. */
  async bundle(entry = this.#firstEntry): Promise<void> {
    this.#firstEntry ||= entry;
    // As with wrangler, an imported `.wasm` file stays a module of its own, which workerd compiles.
    const wasm: Plugin = {
      name: "wasm",
      setup: (bundler) =>
        bundler.onResolve({ filter: /\.wasm$/ }, ({ path, resolveDir }) => {
          const name = basename(path);
          copyFileSync(resolve(resolveDir, path), join(this.#folder, name));
          this.#wasmModules.add(name);
          return { path: `./${name}`, external: true };
        }),
    };
    mkdirSync(join(this.#folder, "storage"), { recursive: true });
    writeCore();
    await build({
      entryPoints: [entry],
      outfile: join(this.#folder, "worker.js"),
      bundle: true,
      format: "esm",
      external: ["cloudflare:*"],
      plugins: [wasm],
    });
  }

  /** Starts the Worker, or cuts it off and starts it again with the same port and storage. */
  async deploy(changes: Variables): Promise<void> {
    await this.stop();
    this.#variables = { ...this.#variables, ...changes };
    const set = Object.entries(this.#variables).filter(
      (entry): entry is [string, string] => entry[1] != null,
    );
    const config = join(this.#folder, "config.capnp");
    writeFileSync(config, this.#config(set.map(([name]) => name)));
    // Bubblewrap is only here so that workerd can't outlive this process.
    const command = [
      "--dev-bind",
      "/",
      "/",
      "--die-with-parent",
      BINARY,
      "serve",
      config,
      "--control-fd=3",
    ];
    const child = spawn("bwrap", command, {
      env: { PATH: process.env.PATH, ...Object.fromEntries(set) },
      stdio: ["ignore", 2, 2, "pipe"],
      detached: true,
    });
    // The pipe closes only once workerd itself has gone, and its port is free.
    const closed = once(child, "close");
    this.#running = { child, closed };
    const [line] = await Promise.race([
      once(createInterface(child.stdio[3] as Readable), "line"),
      closed,
    ]);
    if (typeof line !== "string") throw new Error("workerd did not start; its message is above");
    this.port = (JSON.parse(line) as { port: number }).port;
    void closed.then(() => this.#running?.child === child && this.#onCrash());
  }

  async stop(): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    running?.child.kill("SIGKILL");
    await running?.closed.catch(() => {});
  }

  #config(variables: string[]): string {
    const quote = JSON.stringify;
    const objects = WRANGLER.durable_objects.bindings;
    const imageNames = WRANGLER.containers.flatMap(({ images }) => Object.keys(images));
    const tag = this.#variables.RIG_IMAGE_TAG ?? "first";
    const images = Object.fromEntries(imageNames.map((name) => [name, `image-${name}:${tag}`]));
    const bindings = [
      `(name = "ENGINE", service = "engine")`,
      `(name = "LOOPBACK", service = "loopback")`,
      `(name = "IMAGES", json = ${quote(quote(images))})`,
      ...variables.map((name) => `(name = ${quote(name)}, fromEnvironment = ${quote(name)})`),
      ...objects.map((it) => `(name = "${it.name}", durableObjectNamespace = "${it.class_name}")`),
    ];
    const modules = [
      `(name = "worker.js", esModule = embed "worker.js")`,
      ...[...this.#wasmModules].map(
        (name) => `(name = ${quote(name)}, wasm = embed ${quote(name)})`,
      ),
    ];
    const classes = objects.map(
      (it) => `(className = "${it.class_name}", uniqueKey = "${it.class_name}", enableSql = true)`,
    );
    return `
      using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        sockets = [(name = "http", address = "127.0.0.1:${this.port}", http = (), service = "bridge")],
        services = [
          (name = "engine", external = (address = "127.0.0.1:${this.#ports.engine}", http = ())),
          (name = "loopback", network = (allow = ["127.0.0.1/32"])),
          (name = "internet", external = (
            address = "127.0.0.1:${this.#ports.internet}",
            http = (forwardedProtoHeader = "X-Forwarded-Proto"),
          )),
          (name = "storage", disk = (path = ${quote(join(this.#folder, "storage"))}, writable = true)),
          (name = "bridge", worker = (
            modules = [${modules.join(", ")}],
            compatibilityDate = "${WRANGLER.compatibility_date}",
            compatibilityFlags = ${quote(WRANGLER.compatibility_flags ?? [])},
            bindings = [${bindings.join(", ")}],
            durableObjectNamespaces = [${classes.join(", ")}],
            durableObjectStorage = (localDisk = "storage"),
          )),
        ],
      );`;
  }
}
