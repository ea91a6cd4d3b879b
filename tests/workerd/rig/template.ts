// The template as an operator gets it: a folder that stands alone.

import { cpSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { writeCore } from "./core.ts";

export const ROOT = join(import.meta.dirname, "../../..");
export const TEMPLATE = join(ROOT, "bridge/cloudflare");

export class TemplateCopy {
  readonly #home = mkdtempSync(join(tmpdir(), "template-"));
  readonly path = join(this.#home, "bridge");

  /** `runner` is the static binary that the npm package adds. */
  constructor(runner?: string) {
    const filter = (path: string) => !/(node_modules|\.wrangler|\.dev\.vars)$/.test(path);
    writeCore();
    cpSync(TEMPLATE, this.path, { recursive: true, filter });
    symlinkSync(join(ROOT, "node_modules"), join(this.path, "node_modules"));
    if (runner) cpSync(runner, join(this.path, "runner/evermore-runner"));
  }

  /** What `spawn` needs to run one of its tools, with no account and no telemetry. */
  command(tool: string, ...args: string[]) {
    const { PATH, DOCKER_HOST, DOCKER_CONFIG, MINIFLARE_CONTAINER_EGRESS_IMAGE } = process.env;
    const env = {
      NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
      ...{ PATH, DOCKER_HOST, DOCKER_CONFIG, MINIFLARE_CONTAINER_EGRESS_IMAGE, HOME: this.#home },
      ...{
        WRANGLER_SEND_METRICS: "false",
        DO_NOT_TRACK: "1",
        CLOUDFLARE_CF_FETCH_ENABLED: "false",
      },
      // The banner is what makes wrangler look for a newer version of itself.
      WRANGLER_HIDE_BANNER: "true",
    };
    const script = join(ROOT, "node_modules/.bin", tool);
    return [process.execPath, [script, ...args], { cwd: this.path, env }] as const;
  }

  remove(): void {
    rmSync(this.#home, { recursive: true });
  }
}
