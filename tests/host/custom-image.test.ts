// An operator makes a custom image in the browser, step by step: each test goes on from the one before.

import assert from "node:assert/strict";
import { before, describe, test } from "node:test";
import type { Page } from "playwright-core";
import { startLocalBridge } from "./rig/bridge.ts";
import { openPage, skip } from "./rig/browser.ts";
import { repository, startSite, type Environment } from "./rig/site.ts";
import { until } from "./rig/waiting.ts";

describe("an operator", { skip }, () => {
  let bridge: Awaited<ReturnType<typeof startLocalBridge>>;
  let site: Awaited<ReturnType<typeof startSite>>, environment: Environment, page: Page;
  const button = (name: string) => page.getByRole("button", { name, exact: true });
  const terminal = () => page.getByLabel("Custom image browser terminal").first();
  const noSandboxIsLeft = () =>
    until("the sandbox to end", async () => (await bridge.liveLeases()).length === 0);

  /** Types a line into the browser's terminal, and waits for `answer` to be shown there. */
  async function type(line: string, answer: string) {
    await terminal()
      .getByText(/[$#] $/)
      .first()
      .waitFor();
    await terminal().click();
    await page.keyboard.type(`${line}\n`);
    await terminal().getByText(answer).waitFor();
  }

  /** What the stand-in agent finds in the file `sandbox-mark` of its home, or else puts there. */
  async function markInRun() {
    const run = await (await site.addAgent(environment, repository("paint the fence"))).start();
    const mark = await run.said("sandbox");
    await run.ended("succeeded");
    return mark;
  }

  before(async () => {
    bridge = await startLocalBridge();
    [site, page] = await Promise.all([startSite(), openPage()]);
    environment = await site.addEnvironment(bridge.config);
    const settings = `${site.url}/${site.company.issuePrefix}/company/settings`;
    await page.goto(`${settings}/instance/environments/${environment.id}/edit`);
  });

  test("works in a terminal and captures, and a later run starts from that", async () => {
    await button("Configure image").click();
    await type('printf by-hand > ~/sandbox-mark; echo "saved $((6 * 7))"', "saved 42");
    await button("Finished").click();
    await page.getByText("Active template").waitFor();
    await noSandboxIsLeft();
    assert.equal(await markInRun(), "by-hand");
  });

  test("goes on from the image, captures again, and rolls back", async () => {
    await button("Refresh").click();
    await type('printf %s -twice >> ~/sandbox-mark; echo "[$(cat ~/sandbox-mark)]"', "[by-hand-twice]");
    await button("Finished").click();
    await button("Rollback").click();
    await page.getByText("Template rolled back").waitFor();
    assert.equal(await markInRun(), "by-hand");
  });

  test("cancels a set-up, which ends its sandbox", async () => {
    await button("Refresh").click();
    await type('echo "here $((6 * 7))"', "here 42");
    await page
      .getByTestId(`custom-image-template-state-${environment.id}`)
      .getByRole("button", { name: "Cancel" })
      .click();
    await page.getByText("The active template was not changed.").waitFor();
    await noSandboxIsLeft();
    assert.deepEqual(
      environment.calls().filter((call) => call.error),
      [],
    );
  });
});
