// Makes certificates for tests.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

/** Writes NAME.key and NAME.crt, which signs itself unless `options` for `openssl req` name a CA. */
export async function certify(folder: string, name: string, ...options: string[]) {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"];
  const files = ["-keyout", `${name}.key`, "-out", `${name}.crt`];
  const args = ["req", "-x509", "-subj", `/CN=${name}`, ...key, ...files, ...options];
  await promisify(execFile)("openssl", args, { cwd: folder });
  const read = (suffix: string) => readFileSync(join(folder, `${name}.${suffix}`));
  return { key: read("key"), cert: read("crt") };
}
