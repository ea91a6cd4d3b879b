// The template's own parsers.

import assert from "node:assert/strict";
import { test } from "node:test";

import { FieldFinder } from "../../bridge/cloudflare/src/field-finder.ts";
import { parseDuration, readLimits } from "../../bridge/cloudflare/src/limits.ts";
import { Store } from "../../bridge/cloudflare/src/store.ts";
import { forSeeds } from "./rig/random.ts";

test("the field finder agrees with JSON.parse, however the text is cut", () => {
  forSeeds(3000, ({ below, pick }) => {
    const word = () =>
      pick(
        "id",
        Array.from({ length: below(5) }, () =>
          pick("id", '"', "\\", ":", ",", "{", "]", "é", "\n"),
        ).join(""),
      );
    const several = (make) => Array.from({ length: below(5) }, make);
    const object = (depth) => Object.fromEntries(several(() => [word(), value(depth)]));
    const value = (depth) =>
      pick(
        word,
        word,
        () => pick(1, null, true),
        () => depth && object(depth - 1),
        () => depth && several(() => value(depth - 1)),
      )();
    const whole = object(3);
    const text = JSON.stringify(whole, null, pick(0, 1)).replaceAll("d", pick("d", "\\u0064"));

    const [finder, bytes] = [new FieldFinder("id"), Buffer.from(text)];
    let found;
    for (let at = 0; at < bytes.length && found === undefined;) {
      found = finder.push(bytes.subarray(at, (at += 1 + below(9))));
    }
    assert.equal(found, typeof whole.id === "string" ? whole.id : undefined, text);
  });
});

test("a duration is a whole number above zero and a unit", () => {
  assert.deepEqual(
    ["500ms", "30s", "10m", "1h"].map(parseDuration),
    [500, 30_000, 600_000, 3_600_000],
  );
  for (const nonsense of [
    "",
    "10",
    "h",
    "0s",
    "-1s",
    "1.5h",
    "1 h",
    "1H",
    "1h30m",
    `${"9".repeat(30)}h`,
  ]) {
    assert.equal(parseDuration(nonsense), undefined, nonsense);
  }
});

test("limits take a number or padded text, and nonsense is an error that names the variable", () => {
  const limits = readLimits({ MAX_LEASES: 3, MAX_IDLE: " 2s\n", LEASE_HOLD: "" });
  assert.deepEqual(limits, { maxLeases: 3, maxIdleMs: 2000, holdMs: 900_000 });
  for (const name of ["MAX_LEASES", "MAX_IDLE", "LEASE_HOLD"]) {
    for (const nonsense of ["0", "many", 1.5, true, {}]) {
      assert.throws(() => readLimits({ [name]: nonsense }), new RegExp(name));
    }
  }
});

test("a record in a later format is refused, not misread", () => {
  assert.throws(() => new Store({ kv: new Map([["state", { version: 2 }]]) }), /format 2/);
});
