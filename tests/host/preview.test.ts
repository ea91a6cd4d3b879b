// Chromium opens a real Vite app through a preview, and an edit that is synced arrives by hot reload.

import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startLocalBridge, startTemplate } from "./rig/bridge.ts";
import { openPage, skip } from "./rig/browser.ts";
import { unpack } from "./rig/package.ts";
import { folder } from "./rig/scratch.ts";

const MODULES = join(import.meta.dirname, "node_modules");

/** Copies an installed package and what it needs, since the sandbox can reach no registry. */
function install(name: string, app: string) {
  const [from, to] = [join(MODULES, name), join(app, "node_modules", name)];
  if (existsSync(to) || !existsSync(from) || name.endsWith("-musl")) return;
  cpSync(from, to, { recursive: true });
  const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(from, "package.json"), "utf8"));
  for (const needed of Object.keys({ ...dependencies, ...optionalDependencies })) install(needed, app);
}

const bridges = {
  "the local bridge": () => startLocalBridge({ isolated: true }),
  "the template on workerd": () => startTemplate(unpack()),
};

for (const [name, start] of Object.entries(bridges)) {
  test(`a synced edit arrives by hot reload through a preview on ${name}`, { skip }, async () => {
    const { harness, url: bridgeUrl } = await start();
    const app = folder("app");
    const say = (text: string) =>
      writeFileSync(
        join(app, "main.js"),
        `document.querySelector("h1").textContent = "${text}";\nimport.meta.hot.accept();\n`,
      );
    writeFileSync(join(app, "index.html"), '<h1></h1><input><script type="module" src="/main.js"></script>');
    say("first");
    install("vite", app);

    await harness("lease", "acquire", "--name", "dev", "--network", "none");
    const run = (...args: string[]) => harness("run", "--lease", "dev", ...args);
    await run("--sync", app, "--detach", "--", "node", "node_modules/vite/bin/vite.js");
    await run(
      "--timeout",
      "2m",
      "--",
      "sh",
      "-c",
      "until curl -so /dev/null localhost:5173; do sleep 0.1; done",
    );
    const url = (await harness("expose", "dev", "5173")).trim();
    assert.equal(new URL(url).port, new URL(bridgeUrl).port);

    const page = await openPage();
    const connected = page.waitForEvent("console", (message) => message.text().includes("[vite] connected"));
    await page.goto(url);
    await page.getByRole("heading", { name: "first" }).waitFor();
    await connected;
    await page.getByRole("textbox").fill("a full reload would lose this");
    say("second");
    await run("--sync", app, "--", "true");
    await page.getByRole("heading", { name: "second" }).waitFor();
    assert.equal(await page.getByRole("textbox").inputValue(), "a full reload would lose this");

    await harness("expose", "dev", "5173", "--revoke");
    const visitor = await page.context().browser()!.newPage();
    assert.equal((await visitor.goto(url))?.status(), 404);
    await visitor.getByText("There is no preview here").waitFor();
  });
}
