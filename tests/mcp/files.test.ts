// The tools that read, write and edit a sandbox's files.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { connect, connectTo, HARNESS, home, keptWork } from "./rig.ts";

/** A server whose sandbox has a folder of this machine as /files, to check each byte from outside. */
async function withFiles(t: TestContext, name: string) {
  const folder = join(home, name);
  mkdirSync(folder);
  const server = await connect(t, "--mount", `${folder}:/files:rw`);
  t.after(keptWork);
  const put = (content: string | Buffer) => {
    writeFileSync(join(folder, "it"), content);
  };
  return { ...server, put, path: "/files/it", get: () => readFileSync(join(folder, "it")) };
}

const latin1 = (text: string) => Buffer.from(text, "latin1");

test("read_file numbers its lines, and its pages make up a long file", async (t) => {
  const { use, fail, put, path } = await withFiles(t, "reading");
  put("one\n\n\x1b[1mthree\nfour");
  assert.equal(await use("read_file", { path }), "1\tone\n2\t\n3\t\x1b[1mthree\n4\tfour\n");
  assert.equal(
    await use("read_file", { path, firstLine: 2, lines: 1 }),
    "2\t\n[it goes on at firstLine 3]\n",
  );
  assert.equal(await use("read_file", { path, firstLine: 9 }), "[the file ends before line 9]");

  const lines = Array.from({ length: 3000 }, (_, index) => "环".repeat(index % 17));
  put(lines.join("\n"));
  let read = "";
  for (let firstLine = 1; firstLine;) {
    const page = await use("read_file", { path, firstLine });
    assert.ok(Buffer.byteLength(page) < 25_000);
    read += page.replace(/^\[it goes on.*\n/m, "");
    firstLine = Number(/firstLine (\d+)/.exec(page)?.[1]);
  }
  assert.equal(read, lines.map((line, index) => `${String(index + 1)}\t${line}\n`).join(""));

  put("é".repeat(50_000));
  assert.match(await use("read_file", { path }), /^1\té+\n\[this line is cut short[^\n]*\n$/);
  put(latin1("café\r\n"));
  assert.match(await use("read_file", { path }), /^1\tcafé\n\[.*Latin-1.*\n\[.*CRLF/);
  put("a\0b");
  assert.match(await fail("read_file", { path }), /is not text/);
  await use("run", { command: "mkfifo /tmp/pipe" });
  assert.match(await fail("read_file", { path: "/tmp/pipe" }), /not a plain file/);
});

test("read_file gives an image as one, whatever its name, up to a limit", async (t) => {
  const { client, fail, put, path } = await withFiles(t, "images");
  const png = (size: number) => Buffer.concat([latin1("\x89PNG\r\n\x1a\n"), Buffer.alloc(size)]);
  put(png(100_000));
  const { content } = await client.callTool({ name: "read_file", arguments: { path } });
  const data = png(100_000).toString("base64");
  assert.deepEqual(content[1], { type: "image", mimeType: "image/png", data });
  put(png(4 << 20));
  assert.match(await fail("read_file", { path }), /over 3 MiB/);
});

test("edit replaces the one match, and no other byte changes", async (t) => {
  const { use, fail, put, get, path } = await withFiles(t, "editing");
  const edits: [string | Buffer, string, string, string | Buffer][] = [
    ["a $1 b", "$1", "$& \\1", "a $& \\1 b"],
    ["\ufeffa\nb\n", "b\n", "", "\ufeffa\n"],
    ["a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"],
    ["a\r\nb\r\nc", "\r\nc", "\r\nd\n", "a\r\nb\r\nd\r\n"],
    ["a\r\nb\nc\r\n", "b", "x\ny", "a\r\nx\ny\nc\r\n"],
    [latin1("café\x81\nnaïve\n"), "naïve", "où", latin1("café\x81\noù\n")],
    [latin1("\xff caf\xc3\xa9"), "café", "thé", latin1("\xff th\xc3\xa9")],
  ];
  for (const [before, oldText, newText, after] of edits) {
    put(before);
    await use("edit", { path, oldText, newText });
    assert.deepEqual(get(), Buffer.from(after));
  }
  const refusals: [string | Buffer, string, RegExp][] = [
    ["a\nb\na\n", "a", /more than once, first on lines 1, 3/],
    ["aaa", "aa", /more than once/],
    ["a", "b", /is not in the file/],
    ["a", "", /oldText is empty/],
    [latin1("café"), "caf", /Latin-1 lacks a character/],
    [Buffer.from("ab", "utf16le"), "a", /UTF-16/],
    ["a".padEnd(9 << 20), "a", /over 8 MiB/],
  ];
  for (const [before, oldText, why] of refusals) {
    put(before);
    assert.match(await fail("edit", { path, oldText, newText: "环" }), why);
    assert.ok(get().equals(Buffer.from(before)));
  }

  put("abcdef");
  const atOnce = ["a", "b", "c", "d", "e", "f"].map((oldText) =>
    use("edit", { path, oldText, newText: oldText.toUpperCase() }),
  );
  await Promise.all(atOnce);
  assert.equal(get().toString(), "ABCDEF");
});

test("a file that is written keeps its mode and its links", async (t) => {
  const { use, fail } = await withFiles(t, "links");
  const command = `echo old | tee tool >shared; chmod 750 tool
    ln -s tool link; ln -s later dangling; ln shared other; touch usual`;
  await use("run", { command });
  await use("edit", { path: "link", oldText: "old", newText: "new" });
  for (const path of ["dangling", "-a b/new"]) await use("write_file", { path, content: "made\n" });
  for (const content of ["much longer\n", "s\n"]) {
    await use("write_file", { path: "shared", content });
    assert.equal(await use("read_file", { path: "other" }), `1\t${content}`);
  }
  assert.match(await fail("write_file", { path: "-a b", content: "" }), /not a plain file/);
  const look = `cat tool later; stat -c %a tool; readlink link dangling; ls -A | grep -c '^\\.'
    stat -c %a usual later ./-a*/new | uniq | wc -l`;
  const seen = "new\nmade\n750\ntool\nlater\n0\n1\n[exit code 0]";
  assert.equal(await use("run", { command: look }), seen);
});

const skip = spawnSync("unshare", ["--mount", "true"]).status !== 0 && "it needs root, to mount";

test("on a full disk a file is left as it was", { skip }, async (t) => {
  const disk = join(home, "small");
  mkdirSync(disk);
  // With a state folder of its own it starts its own bridge, which sees the mount.
  const server = [HARNESS, "--state-dir", `${disk}-state`, "mcp", "--mount", `${disk}:/small:rw`];
  const script = 'mount -t tmpfs -o size=256k tmpfs "$0" && exec "$@"';
  const { use, fail } = await connectTo(t, "unshare", ["-m", "sh", "-c", script, disk, ...server]);
  await use("run", { command: "cd /small; echo old | tee plain >linked; ln linked other" });
  // The second fits on the disk once, as a draft, and not twice.
  for (const [path, content] of [
    ["/small/plain", "x".repeat(300_000)],
    ["/small/linked", "x".repeat(200_000)],
  ]) {
    assert.match(await fail("write_file", { path, content }), /not written.*No space left/);
    assert.match(await fail("edit", { path, oldText: "old", newText: content }), /No space left/);
  }
  await fail("write_file", { path: "/small/new", content: "x".repeat(300_000) });
  const left = await use("run", { command: "cd /small; cat plain linked; ls -A" });
  assert.equal(left, "old\nold\nlinked\nother\nplain\n[exit code 0]");
  await use("destroy", { sandbox: "main" });
});
