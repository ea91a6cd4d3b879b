// Talks to the runner in a container. Code in the sandbox can forge all that comes back.

import { Fields } from "./fields.ts";
import { readJson } from "./http.ts";
import { messageOf, Refusal } from "./refusal.ts";
import type { RunnerIdentity } from "./store.ts";

const STATUS_MS = 3000;
const CALL_MS = 30_000;
const MAX_REPLY_BYTES = 1 << 20;

export type RunnerStatus = ReturnType<typeof parseStatus>;
export type CommandStatus = RunnerStatus["commands"][number];

export class Runner {
  readonly #port: Fetcher;
  readonly #identity: RunnerIdentity;

  constructor(port: Fetcher, identity: RunnerIdentity) {
    this.#port = port;
    this.#identity = identity;
  }

  /** Sends none of a client's headers, so the bridge's token stays out of the container. */
  send(path: string, init: Pick<RequestInit, "method" | "body" | "signal">): Promise<Response> {
    const { key, bootId } = this.#identity;
    const headers: Record<string, string> = { "evermore-runner-key": key };
    if (bootId !== null) headers["evermore-boot-id"] = bootId;
    return this.#port.fetch(`http://runner${path}`, { ...init, headers, redirect: "manual" });
  }

  /** `other` is proof that the runner there is not this one. `silent` proves nothing. */
  async status(): Promise<RunnerStatus | "other" | "silent"> {
    try {
      const response = await this.send("/status", { signal: AbortSignal.timeout(STATUS_MS) });
      const body = new Fields(await readJson(response, MAX_REPLY_BYTES));
      if (!response.ok) {
        return ["lease_lost", "unauthorized"].includes(body.text("error")) ? "other" : "silent";
      }
      const status = parseStatus(body);
      return (this.#identity.bootId ?? status.bootId) === status.bootId ? status : "other";
    } catch {
      return "silent";
    }
  }

  async makeDirectory(path: string): Promise<void> {
    await this.#call("/directories", { path });
  }

  async stopCommands(): Promise<void> {
    await this.#call("/stop", {});
  }

  /** Posts JSON, and throws unless the runner agrees. */
  async #call(path: string, message: object): Promise<void> {
    let refusal: Refusal;
    try {
      const signal = AbortSignal.timeout(CALL_MS);
      const response = await this.send(path, {
        method: "POST",
        body: JSON.stringify(message),
        signal,
      });
      const body = new Fields(await readJson(response, MAX_REPLY_BYTES));
      if (response.ok) return;
      refusal = runnerRefusal(response.status, body);
    } catch (error) {
      refusal = unreachable(messageOf(error));
    }
    throw refusal;
  }
}

export function unreachable(cause: string): Refusal {
  return new Refusal("unavailable", `the sandbox's runner can't be reached: ${cause}`);
}

function runnerRefusal(status: number, body: Fields): Refusal {
  const message = body.text("message").slice(0, 1000).toWellFormed();
  if (status === 500) return new Refusal("internal_error", message);
  if (status !== 400) return unreachable(message);
  return new Refusal(
    body.text("error") === "invalid_cwd" ? "invalid_cwd" : "invalid_request",
    message,
  );
}

function word(fields: Fields, name: string): string {
  const text = fields.text(name);
  if (!/^[\w-]{1,64}$/.test(text)) throw new Error(`${name} is not a plain word`);
  return text;
}

/** Rebuilt field by field, since some of it goes into the bridge's own replies. */
function parseStatus(status: Fields) {
  const commands = status.list("commands").map((item) => {
    const command = new Fields(item);
    return {
      id: word(command, "id"),
      program: command.text("program"),
      label: command.has("label") ? command.text("label") : null,
      detached: command.flag("detached"),
      ageMs: command.count("ageMs"),
      exit: command.has("exit") ? parseExit(command.object("exit")) : null,
    };
  });
  return { bootId: word(status, "bootId"), idleMs: status.count("idleMs"), commands };
}

function parseExit(exit: Fields) {
  return {
    exitCode: exit.has("exitCode") ? exit.count("exitCode") % 256 : null,
    signal: exit.has("signal") ? word(exit, "signal") : null,
    timedOut: exit.flag("timedOut"),
    outputBytes: exit.count("outputBytes"),
    durationMs: exit.count("durationMs"),
  };
}
