// A private npm registry on loopback, with no uplink, that holds only our tarball.

import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { MODULES } from "./account.ts";
import { TARBALL } from "./package.ts";
import { freePort, serve } from "./processes.ts";
import { atEnd, folder } from "./scratch.ts";

/** Gives the registry's URL. */
export async function startRegistry() {
  const home = folder("registry");
  const address = `127.0.0.1:${await freePort()}`;
  const config = {
    storage: join(home, "storage"),
    max_body_size: "200mb",
    web: { enable: false },
    uplinks: {},
    packages: { "@evermore.work/*": { access: "$all", publish: "$all" } },
    log: { type: "stdout", format: "pretty", level: "warn" },
  };
  writeFileSync(join(home, "config.yaml"), JSON.stringify(config));
  const options = { cwd: home, env: { PATH: process.env.PATH, HOME: home } };
  const args = [join(MODULES, "verdaccio/bin/verdaccio"), "--config", "config.yaml", "--listen", address];
  const server = await serve(process.execPath, args, options, /http address/);
  atEnd(server.stop);

  const url = `http://${address}/`;
  // npm won't publish without a token, even where none is needed.
  writeFileSync(join(home, ".npmrc"), `//${address}/:_authToken=anyone\nupdate-notifier=false\n`);
  await promisify(execFile)("npm", ["publish", TARBALL, "--registry", url], options);
  return url;
}
