// Chromium opens real Vite and webpack apps through previews, where a synced edit must arrive by
// itself, and logs in to an API on another preview.

import assert from "node:assert/strict";
import { cpSync, existsSync, globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { type Bridge, startLocalBridge, startTemplate } from "./rig/bridge.ts";
import { openPage, skip } from "./rig/browser.ts";
import { unpack } from "./rig/package.ts";
import { folder } from "./rig/scratch.ts";

const MODULES = join(import.meta.dirname, "node_modules");

/** Copies an installed package and what it needs, since the sandbox can reach no registry. */
function install(name: string, app: string) {
  const [from, to] = [join(MODULES, name), join(app, "node_modules", name)];
  if (existsSync(to) || !existsSync(from) || name.endsWith("-musl")) return;
  cpSync(from, to, { recursive: true });
  // The copy includes the packages that npm has nested in it, which have needs of their own.
  for (const manifest of globSync(["package.json", "**/node_modules/{*,@*/*}/package.json"], { cwd: from })) {
    const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(from, manifest), "utf8"));
    for (const needed of Object.keys({ ...dependencies, ...optionalDependencies })) install(needed, app);
  }
}

/** Runs a script of `app` in a new lease, waits for it to make `listening`, and exposes its ports. */
async function serve({ harness }: Bridge, app: string, ports: number[]) {
  const lease = (await harness("lease", "acquire", "--network", "none")).trim();
  const run = (...args: string[]) => harness("run", "--lease", lease, ...args);
  await run("--sync", app, "--detach", "--", "node", "serve.mjs");
  await run("--timeout", "2m", "--", "sh", "-c", "until [ -e /tmp/listening ]; do sleep 0.1; done");
  const urls = await Promise.all(ports.map((port) => harness("expose", lease, String(port))));
  return { urls: urls.map((url) => url.trim()), sync: () => harness("sync", lease) };
}

const LISTENING = '(await import("node:fs")).writeFileSync("/tmp/listening", "");';

/** One server with HTTP, and one with HTTPS. */
const WEBPACK = `
import webpack from "webpack";
import Server from "webpack-dev-server";
for (const options of [{ port: 8080, host: "127.0.0.1" }, { port: 8443, host: "localhost", server: "https" }])
  await new Server(options, webpack({ mode: "development", entry: "./main.js" })).start();
${LISTENING}`;

const FRONT_END_AND_API = `
import { once } from "node:events";
import { createServer } from "node:http";
const api = createServer(({ url, headers }, response) => {
  response.setHeader("access-control-allow-origin", headers.origin ?? "*");
  response.setHeader("access-control-allow-credentials", "true");
  if (url === "/login") response.setHeader("set-cookie", "session=1; SameSite=Lax; HttpOnly");
  response.end(headers.cookie ?? "no cookie");
});
const front = createServer((_, response) => response.end("front end"));
await once(api.listen(4000, "127.0.0.1"), "listening");
await once(front.listen(3000, "127.0.0.1"), "listening");
${LISTENING}`;

const bridges = {
  "the local bridge": () => startLocalBridge({ isolated: true }),
  "the template on workerd": () => startTemplate(unpack()),
};

for (const [name, start] of Object.entries(bridges)) {
  let started: Promise<Bridge> | undefined;
  const bridge = () => (started ??= start());

  test(`webpack's page reloads through a preview on ${name}, with HTTPS too`, { skip }, async () => {
    const app = folder("app");
    const say = (text: string) =>
      writeFileSync(join(app, "main.js"), `document.querySelector("h1").textContent = "${text}";\n`);
    mkdirSync(join(app, "public"));
    writeFileSync(join(app, "public/index.html"), '<h1></h1><script src="/main.js"></script>');
    writeFileSync(join(app, "serve.mjs"), WEBPACK);
    say("edit 0");
    install("webpack", app);
    install("webpack-dev-server", app);
    const { urls, sync } = await serve(await bridge(), app, [8080, 8443]);

    const page = await openPage();
    for (const [edits, url] of urls.entries()) {
      await page.goto("about:blank");
      const dialled = page.waitForEvent("websocket");
      await page.goto(url);
      assert.equal(new URL((await dialled).url()).host, new URL(url).host);
      await page.getByRole("heading", { name: `edit ${edits}` }).waitFor();
      say(`edit ${edits + 1}`);
      await sync();
      await page.getByRole("heading", { name: `edit ${edits + 1}` }).waitFor();
    }
  });

  test(`a front end gets its cookie back to an API on another preview on ${name}`, { skip }, async () => {
    const app = folder("app");
    writeFileSync(join(app, "serve.mjs"), FRONT_END_AND_API);
    const [front, api] = (await serve(await bridge(), app, [3000, 4000])).urls;
    const page = await openPage();
    await page.goto(front!);
    const ask = (path: string) =>
      page.evaluate(async (url) => (await fetch(url, { credentials: "include" })).text(), api + path);
    assert.equal(await ask("/login"), "no cookie");
    assert.equal(await ask("/me"), "session=1");
  });

  test(`a synced edit arrives by hot reload through a preview on ${name}`, { skip }, async () => {
    const { harness, url: bridgeUrl } = await bridge();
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
