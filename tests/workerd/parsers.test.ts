// The template's own parsers.

import assert from "node:assert/strict";
import { test } from "node:test";

import { FieldFinder } from "../../bridge/cloudflare/src/field-finder.ts";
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

    const finder = new FieldFinder("id");
    const bytes = Buffer.from(text);
    let found;
    for (let at = 0; at < bytes.length && found === undefined;) {
      found = finder.push(bytes.subarray(at, (at += 1 + below(9))));
    }
    assert.equal(found, typeof whole.id === "string" ? whole.id : undefined, text);
  });
});
