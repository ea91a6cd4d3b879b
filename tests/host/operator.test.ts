// What an operator does in the browser, step by step: each test goes on from the one before.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { before, describe, test } from "node:test";
import type { Page } from "playwright-core";
import { startLocalBridge } from "./rig/bridge.ts";
import { field, openPage, photograph, skip } from "./rig/browser.ts";
import { startHost, type Host } from "./rig/host.ts";
import { NAME } from "./rig/package.ts";
import { startRegistry } from "./rig/registry.ts";

const PASSED = /^Ran a command in a sandbox on the local bridge.*Claude Code, Codex/;

describe("an operator", { skip }, () => {
  let bridge: Awaited<ReturnType<typeof startLocalBridge>>, host: Host, page: Page;
  const button = (name: string) => page.getByRole("button", { name, exact: true });
  const label = (text: string) => page.locator(`xpath=//label[text()="${text}"]`);
  const saved = async () => {
    const all = await host.api("GET", `/companies/${host.company.id}/environments`);
    return all.find((environment) => environment.name === "Cloudflare");
  };
  const goTo = (name: string) =>
    page.getByRole("navigation", { name: "Settings" }).getByRole("link", { name }).click();
  const shown = (text: RegExp) => page.getByTestId("environment-form-page").getByText(text).waitFor();

  async function openForm(name: string) {
    await goTo("Environments");
    await page.getByRole("link", { name: "Add environment" }).click();
    await field(page, "Name").fill(name);
    await field(page, "Driver", "select").selectOption({ label: "Sandbox" });
    await field(page, "Provider", "select").selectOption({ label: "Cloudflare Sandbox" });
    await field(page, "Bridge URL").fill(bridge.url);
  }

  before(async () => {
    bridge = await startLocalBridge();
    host = await startHost({ npm_config_registry: await startRegistry(), npm_config_audit: "false" });
    page = await openPage();
  });

  test("installs the package by name from the Plugins page, and sees it ready", async () => {
    await page.goto(`${host.url}/${host.company.issuePrefix}/company/settings`);
    await goTo("Plugins");
    await button("Install Plugin").click();
    await page.getByRole("textbox", { name: "npm Package Name" }).fill(NAME);
    await button("Install").click();
    const entry = page.getByRole("listitem").filter({ hasText: `${NAME} · v` });
    await entry.getByText("ready", { exact: true }).waitFor();
    await photograph("plugin-ready", page.getByRole("heading", { name: "Plugin Manager" }), entry);
  });

  test("is shown the two required fields, with the rest folded away", async () => {
    await openForm("Cloudflare");
    assert.deepEqual(await page.locator("label[data-slot=label]").allTextContents(), [
      "Bridge URL*",
      "Bridge token*",
    ]);
    await field(page, "Bridge URL").fill(` ${bridge.url}/ `);
    await button("Or paste a raw value").click();
    await field(page, "Bridge token").fill("not-the-token");
    assert.equal(await field(page, "Bridge token").getAttribute("type"), "password");
  });

  test("finds a title and a description on every other field, and a drop-down for each choice", async () => {
    await button("Advanced options").click();
    const [plugin] = await host.api("GET", "/plugins");
    const properties = Object.values(plugin.manifestJson.environmentDrivers[0].configSchema.properties);
    for (const { title, description, enum: choices } of properties) {
      assert.doesNotMatch(description, /\n/);
      await label(title).waitFor();
      await page.getByText(description, { exact: true }).waitFor();
      if (choices)
        assert.equal(
          await field(page, title, "*[self::button or self::input]").getAttribute("role"),
          "combobox",
        );
    }
    await photograph(
      "advanced-options",
      button("Advanced options"),
      button("Advanced options").locator(".."),
    );
  });

  test("enters a script, a list and an amount of money", async () => {
    await field(page, "Set-up script", "textarea").fill("cd .\ntrue\n");
    await field(page, "Preview ports", "button").click();
    await field(page, "Preview ports").fill("3000");
    await field(page, "Budget for a run (USD)").fill("0.05");
  });

  test("finds the network before compatibility, and keeps sandboxes with one choice", async () => {
    const groups = page.getByTestId("environment-form-page").getByText(/^(Sandbox|Network|Compatibility)$/);
    assert.deepEqual((await groups.allTextContents()).slice(-3), ["Sandbox", "Network", "Compatibility"]);
    await field(page, "Keep the sandbox between runs", "button").click();
    await page.getByRole("option", { name: "sleep-after-2m" }).click();
  });

  test("is told that an agent's version must be exact", async () => {
    await field(page, "Agent versions", "button").click();
    await field(page, "Agent versions").fill("codex@latest");
    await button("Create environment").click();
    await shown(/codex needs an exact version/);
    assert.equal(await saved(), undefined);
    await field(page, "Agent versions").fill("codex@0.177.3");
    await button("Advanced options").click();
  });

  test("is told that the token is wrong when testing the connection", async () => {
    await button("Test").click();
    await shown(/refused the token \(401\).*wrangler secret put/);
    await photograph("errors", label("Bridge URL"), button("Test"));
  });

  test("sees the test pass with the right token", async () => {
    await field(page, "Bridge token").fill(bridge.token);
    await button("Test").click();
    await shown(PASSED);
  });

  test("saves the environment, whose token becomes a company secret", async () => {
    await button("Create environment").click();
    await page.getByRole("combobox", { name: "Default environment" }).waitFor();
    const { config } = await saved();
    assert.deepEqual(
      [config.bridgeBaseUrl, config.reuseLease, config.runnerLifecycleMode, config.whenIdle],
      [bridge.url, true, "warm", "sleep"],
    );
    assert.deepEqual(
      [config.setupScript, config.previewPorts, config.maxCostUsd],
      ["cd .\ntrue", [3000], 0.05],
    );
    const secrets = await host.api("GET", `/companies/${host.company.id}/secrets`);
    assert.deepEqual(
      secrets.map((secret) => secret.id),
      [config.bridgeAuthToken],
    );
    await goTo("Secrets");
    // The page would show the list as it was when the form opened.
    await page.reload();
    await page.getByText(secrets[0].name).first().waitFor();
  });

  test("tests the saved environment, which leaves no sandbox running though it reuses leases", async () => {
    const result = await host.api(
      "POST",
      `/environments/${(await saved()).id}/probe?companyId=${host.company.id}`,
      {},
    );
    assert.ok(result.ok, JSON.stringify(result));
    assert.deepEqual(await bridge.liveLeases(), []);
  });

  // The host logs the whole of a form that it refuses, a pasted token included.
  test("keeps the token out of a refused form by making it a secret first", async () => {
    await openForm("Sandboxes");
    await button("Create secret").click();
    await page.locator("#secret-name").fill("BRIDGE_AUTH_TOKEN");
    await page.locator("#secret-value").fill(bridge.token);
    await page
      .getByRole("dialog")
      .getByRole("button", { name: /^Create/ })
      .click();
    await button("Test").click();
    await shown(PASSED);
    await photograph(
      "new-environment",
      page.getByRole("heading", { name: "Add environment" }),
      button("Test"),
    );
    await field(page, "Bridge URL").fill("http://bridge.example.com");
    await button("Create environment").click();
    await shown(/bridgeBaseUrl .*https/);
  });

  test("finds the token in no config, log or file", async () => {
    const environment = await saved();
    const [plugin] = await host.api("GET", "/plugins");
    const paths = [
      `/environments/${environment.id}/leases`,
      `/companies/${host.company.id}/activity`,
      `/plugins/${plugin.id}/logs`,
    ];
    const records = [environment, ...(await Promise.all(paths.map((path) => host.api("GET", path))))];
    assert.ok(!JSON.stringify(records).includes(bridge.token), "the host's records hold the token");
    assert.ok(!bridge.output().includes(bridge.token), "the bridge logged the token");
    assert.deepEqual(
      host
        .output()
        .split("\n")
        .filter((line) => line.includes(bridge.token)),
      [],
    );
    // The host's log files and its database are all under its home.
    const search = spawnSync("grep", ["-rlF", "-D", "skip", "-f", "-", host.home], {
      input: bridge.token,
      encoding: "utf8",
    });
    assert.deepEqual([search.stdout, search.stderr], ["", ""]);
  });
});
