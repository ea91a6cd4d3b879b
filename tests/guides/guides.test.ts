// Follows each guide that the README lists, as a new user would.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { suite, test } from "node:test";

import { Names, stepsOf } from "./page.ts";
import { Shell, whatToInstall } from "./shell.ts";

const HARNESS = process.env.EVERMORE_TEST_HARNESS ?? assert.fail("run `cargo xtask test`");

/** Any command may print this on a busy machine. */
const WAITING = /^note: .*; waiting to retry\r?\n/gm;

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const list = /^### Guides$[^#]+/m.exec(read("README.md"))?.[0] ?? "";
const guides = list.match(/docs\/[\w-]+\.md/g) ?? assert.fail("the README lists no guide");

const skip = whatToInstall();
assert(!skip || process.env.CI === undefined, `in CI no test may be skipped: ${skip}`);

suite("the manual", { concurrency: true, skip }, () => {
  for (const path of guides) {
    test(`the commands of ${path} print what it shows`, async (t) => {
      const steps = stepsOf(read(path));
      assert.ok(steps.length > 0, "it has no command to run");
      const [shell, names] = [new Shell(HARNESS), new Names()];
      t.after(() => shell.close());
      for (const { line, command, shown } of steps) {
        const isShown = (printed: string) => names.match(shown, printed.replace(WAITING, ""));
        const { printed, status } = await shell.run(names.fill(command), isShown);
        const report = `${path}:${line}: ${command}\nshown:\n${shown}printed:\n${printed}`;
        assert.ok(status !== undefined, `it did not finish: ${report}`);
        assert.ok(isShown(printed), report);
        assert.ok(status === 0 || shown !== "", `it failed silently, with ${status}: ${report}`);
      }
    });
  }
});
