// Chromium, kept to loopback, and the guide's screenshots.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, type Locator, type Page } from "playwright-core";
import { atEnd } from "./scratch.ts";
import { PATIENCE_MS } from "./waiting.ts";

const folders = (process.env.PATH ?? "").split(delimiter);
const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
  folders.map((it) => join(it, name)),
);
const executablePath = process.env.CHROMIUM || candidates.find(existsSync);

const MISSING = "Chromium is missing: run `apt install chromium`, or set CHROMIUM to its path";
/** The reason to skip the tests that need a browser, if there is one. */
export const skip = !executablePath && process.env.CI !== "true" && MISSING;

export async function openPage() {
  if (!executablePath) throw new Error(MISSING);
  const args = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost",
    "--no-proxy-server",
    "--disable-lcd-text",
  ];
  const browser = await chromium.launch({ executablePath, args });
  atEnd(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1000, height: 3800 }, reducedMotion: "reduce" });
  page.setDefaultTimeout(PATIENCE_MS);
  return page;
}

/** The input or drop-down under a label. The host's form doesn't tie the two together. */
export function field(page: Page, label: string, control = "input") {
  return page.locator(`xpath=//label[text()="${label}"]/following::${control}[1]`);
}

/** Photographs the page's main column, from the top of one element to the bottom of another. */
export async function photograph(name: string, first: Locator, last: Locator) {
  if (process.env.UPDATE_SCREENSHOTS !== "1") return;
  const page = first.page();
  await page.mouse.move(0, 0);
  const [main, top, bottom] = await Promise.all(
    [page.getByRole("main"), first, last].map((it) => it.boundingBox()),
  );
  const clip = {
    x: main!.x,
    width: main!.width,
    y: top!.y - 12,
    height: bottom!.y + bottom!.height - top!.y + 24,
  };
  // Toasts would cover part of the form.
  const style = "aside[aria-live] { display: none }";
  await page.screenshot({
    clip,
    style,
    animations: "disabled",
    path: join(import.meta.dirname, `../../../docs/images/${name}.png`),
  });
}
