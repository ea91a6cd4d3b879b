import assert from "node:assert/strict";
import { test } from "node:test";

import { Names } from "./page.ts";

test("an id is never taken for an amount, whatever its digits", () => {
  for (const id of ["3644184d", "00000000", "123456d", "1234567e", "123456789012345d"]) {
    const [names, shown] = [new Names(), "a".repeat(id.length)];
    assert.ok(names.match(`pc-cli-${shown} 2d 3h\n`, `pc-cli-${id} 41s\n`), id);
    assert.equal(names.fill(`lease show pc-cli-${shown}`), `lease show pc-cli-${id}`);
  }
});
