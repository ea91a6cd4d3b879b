// Mock models for Claude Code and Codex. Each made-up key has a script, and the model streams a few
// words and then calls the tool for that script's next step.

import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync, zstdDecompressSync } from "node:zlib";

export type Step =
  | { shell: string }
  | { read: string }
  | { edit: string; from: string; to: string }
  /** The end of the name of an MCP tool, which is the host's unless a server is named. */
  | { tool: string; input: object; server?: string }
  /** Ends a run on the host's Runner, and closes its issue. */
  | { finish: "done" }
  /** The model says nothing until this has happened. The script then goes on with the next step. */
  | { after: () => Promise<unknown> };

export interface Script {
  key: string;
  /** Tells its calls from those of an earlier script in the same session. */
  id: string;
  steps: Step[];
  /** What the agent reported of each step. */
  results: string[];
}

const WORDS = "I will now take the next step of this job.".split(/(?= )/);

export class Models {
  readonly #scripts = new Map<string, Script>();

  script(prefix: string, steps: Step[]): Script {
    return this.replace({ key: `${prefix}${randomBytes(24).toString("hex")}` }, steps);
  }

  /** Gives the requests that come with this key from now on other steps. */
  replace({ key }: { key: string }, steps: Step[]): Script {
    const script = { key, id: randomBytes(6).toString("hex"), steps, results: [] };
    this.#scripts.set(key, script);
    return script;
  }

  async serve(request: IncomingMessage, response: ServerResponse) {
    const { headers, method, url } = request;
    const dialect = { "/v1/messages": anthropic, "/v1/responses": openai }[url!.split("?")[0]];
    const script = this.#scripts.get(
      String(headers["x-api-key"] ?? headers.authorization?.replace("Bearer ", "")),
    );
    const bytes = await buffer(request).catch(() => undefined);
    if (!dialect || method !== "POST" || !bytes) return response.writeHead(404).end();
    if (!script) return response.writeHead(401).end('{"error":{"message":"the mock knows no such key"}}');
    const decompress = { gzip: gunzipSync, zstd: zstdDecompressSync }[String(headers["content-encoding"])];
    const body = JSON.parse(String(decompress?.(bytes) ?? bytes));

    // A call's id ends with its step's number.
    const prefix = `call_${script.id}_`;
    let next = 0;
    for (const [id, result] of dialect.results(body).filter(([id]) => id.startsWith(prefix))) {
      next = Number(id.slice(prefix.length)) + 1;
      script.results[next - 1] = result;
    }
    response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    let step = dialect.isAside(body) ? undefined : script.steps[next];
    for (; step && "after" in step; step = script.steps[++next]) await step.after();
    for (const event of dialect.events(body, prefix + next, step))
      response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    response.end();
  }
}

function textOf(content): string {
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n");
}

const anthropic = {
  isAside: (body) => !body.tools?.some((tool) => tool.name === "Bash"),

  results: (body): [string, string][] =>
    body.messages
      .flatMap((message) => message.content)
      .filter((block) => block.type === "tool_result")
      .map((block) => [block.tool_use_id, textOf(block.content)]),

  call(step) {
    if (step.shell) return ["Bash", { command: step.shell }];
    if (step.read) return ["Read", { file_path: step.read }];
    if (step.edit) return ["Edit", { file_path: step.edit, old_string: step.from, new_string: step.to }];
    return [`mcp__${step.server ?? "Paperclip_connections"}__${step.tool}`, step.input];
  },

  *events(body, id: string, step?: Step) {
    const usage = { input_tokens: 10, output_tokens: 10 };
    const message = {
      id: `msg_${id}`,
      type: "message",
      role: "assistant",
      model: body.model,
      content: [],
      usage,
    };
    yield { type: "message_start", message };
    yield { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } };
    for (const text of WORDS)
      yield { type: "content_block_delta", index: 0, delta: { type: "text_delta", text } };
    yield { type: "content_block_stop", index: 0 };
    if (step) {
      const [name, input] = this.call(step);
      yield {
        type: "content_block_start",
        index: 1,
        content_block: { type: "tool_use", id, name, input: {} },
      };
      const delta = { type: "input_json_delta", partial_json: JSON.stringify(input) };
      yield { type: "content_block_delta", index: 1, delta };
      yield { type: "content_block_stop", index: 1 };
    }
    yield { type: "message_delta", delta: { stop_reason: step ? "tool_use" : "end_turn" }, usage };
    yield { type: "message_stop" };
  },
};

/** What the Runner takes for the end of a run. It must answer the latest contract in the conversation. */
function report(body, disposition: string) {
  const text = JSON.stringify(body.input).replaceAll("\\", "");
  const contracts = text.matchAll(/"completionContract":\{"revision":"(\w+)".*?"criteria":(\[.*?\])/g);
  const [, contractRevision, list] = [...contracts].at(-1)!;
  const ids = [...list.matchAll(/"id":"(.*?)"/g)].map(([, id]) => id);
  const criteria = ids.map((criterionId) => ({ criterionId, status: "satisfied", evidenceRefs: [] }));
  return {
    reportedWorkDisposition: disposition,
    summary: "The sum is mended.",
    completionClaim: { contractRevision, objectiveSatisfied: true, criteria, remainingWork: [] },
    evidence: [],
    verification: [],
  };
}

const openai = {
  isAside: (body) => Boolean(body.text?.format),

  results: (body): [string, string][] =>
    body.input
      .filter((item) => item.type?.endsWith("_call_output"))
      .map((item) => [item.call_id, textOf(item.output)]),

  /** Codex's one tool runs JavaScript, which calls the others. */
  call(step) {
    const shell = (cmd: string) =>
      `text((await tools.exec_command(${JSON.stringify({ cmd, yield_time_ms: 30_000 })})).output)`;
    if (step.shell) return shell(step.shell);
    if (step.read) return shell(`cat ${step.read}`);
    if (step.edit) {
      const patch = `*** Begin Patch\n*** Update File: ${step.edit}\n@@\n-${step.from}\n+${step.to}\n*** End Patch`;
      return `text(await tools.apply_patch(${JSON.stringify(patch)}))`;
    }
    const end = step.server ? `${step.server}__${step.tool}` : step.tool;
    const name = `ALL_TOOLS.find((tool) => tool.name.endsWith("${end}")).name`;
    return `text(await tools[${name}](${JSON.stringify(step.input)}))`;
  },

  /** The Runner's Codex has a function for each tool instead. */
  callFunction(body, step) {
    if (step.finish) return ["paperclip_finish", report(body, step.finish)];
    if (step.tool) return [step.tool, step.input];
    return ["exec_command", { cmd: step.shell, yield_time_ms: 30_000 }];
  },

  *events(body, id: string, step?: Step) {
    const words = this.isAside(body) ? ['{"title":"A job"}'] : WORDS;
    const message = { type: "message", id: `msg_${id}`, role: "assistant", content: [] };
    yield { type: "response.created", response: { id } };
    yield { type: "response.output_item.added", item: message };
    for (const delta of words) yield { type: "response.output_text.delta", item_id: message.id, delta };
    const content = [{ type: "output_text", text: words.join("") }];
    yield { type: "response.output_item.done", item: { ...message, content } };
    if (step && body.tools?.some((tool) => tool.name === "paperclip_finish")) {
      const [name, input] = this.callFunction(body, step);
      const item = { type: "function_call", call_id: id, name, arguments: JSON.stringify(input) };
      yield { type: "response.output_item.done", item };
    } else if (step) {
      const item = { type: "custom_tool_call", call_id: id, name: "exec", input: this.call(step) };
      yield { type: "response.output_item.done", item };
    }
    const usage = { input_tokens: 10, output_tokens: 10, total_tokens: 20 };
    yield { type: "response.completed", response: { id, usage } };
  },
};
