// How the 0.1 bridge runs a command, with its faults.

import { randomUUID } from "node:crypto";

import type { Containers, ExecOptions } from "./containers.ts";

export interface Exec {
  providerLeaseId: string;
  command: string;
  args?: string[];
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string | null;
  timeoutMs?: number;
  sessionStrategy?: string;
  sessionId?: string;
}

const PROFILES = ["/etc/profile", '"$HOME/.profile"', '"$HOME/.bashrc"'];
const COMMENT_EVERY_MS = 15_000;

export const quote = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : `${error}`);

/** Only a command that is not streamed has a timeout, and none has a signal. */
export async function execute(
  containers: Containers,
  exec: Exec,
  onOutput?: ExecOptions["onOutput"],
) {
  const variables = Object.entries(exec.env ?? {}).map(([name, value]) => {
    if (!/^[A-Za-z_]\w*$/.test(name)) throw new Error(`${name} is not a variable name`);
    return `${name}=${value}`;
  });
  const container = containers.wake(exec.providerLeaseId);
  const stdin = exec.stdin ? `/tmp/stdin-${randomUUID()}` : "/dev/null";
  if (exec.stdin) await container.writeFile(stdin, Buffer.from(exec.stdin).toString("base64"));
  const words = [...variables, exec.command, ...(exec.args ?? [])].map(quote).join(" ");
  const script = [
    ...PROFILES.map((file) => `{ [ ! -f ${file} ] || . ${file} > /dev/null 2>&1 || true; }`),
    `cd ${quote(exec.cwd ?? "/")}`,
    `exec env ${words} < ${stdin}`,
  ].join(" && ");
  const named = exec.sessionStrategy !== "default";
  const session = named ? (exec.sessionId ?? "evermore") : "(default)";
  const tidy = exec.stdin ? `; status=$?; rm -f ${stdin}; exit $status` : "";
  const running = container.exec(`sh -c ${quote(script)}${tidy}`, { session, onOutput });
  const late = Promise.withResolvers<undefined>();
  const timer = onOutput ? undefined : setTimeout(late.resolve, exec.timeoutMs ?? 300_000);
  const result = await Promise.race([running, late.promise]).finally(() => clearTimeout(timer));
  if (result) return { ...result, signal: null, timedOut: false };
  if (named) container.deleteSession(session);
  else await containers.destroy(exec.providerLeaseId).catch(() => {});
  return { exitCode: null, signal: null, timedOut: true, stdout: "", stderr: "timed out\n" };
}

/** The command goes on when its client has left. */
export function stream(containers: Containers, exec: Exec): Response {
  const { readable, writable } = new TextEncoderStream();
  const writer = writable.getWriter();
  const write = (text: string) => void writer.write(text).catch(() => {});
  const send = (name: string, data: unknown) =>
    write(`event: ${name}\ndata: ${JSON.stringify(data)}\n\n`);
  const response = new Response(readable, { headers: { "content-type": "text/event-stream" } });
  if (containers.streamsHang) return response;
  const comments = setInterval(write, COMMENT_EVERY_MS, ": keepalive\n\n");
  void execute(containers, exec, (name, data) => send(name, { data }))
    .then(
      (result) => send("complete", result),
      (error) => send("error", { error: messageOf(error) }),
    )
    .then(() => {
      clearInterval(comments);
      return writer.close().catch(() => {});
    });
  return response;
}
