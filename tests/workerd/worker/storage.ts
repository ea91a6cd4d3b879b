// A Worker with the template's class names and none of its code, which reads and writes whatever
// their objects store: GET or PUT /SANDBOX/ID, or /REGISTER/register.

import { DurableObject } from "cloudflare:workers";

interface Contents {
  alarm: number | null;
  values: Record<string, unknown>;
  /** The statements that made the tables and their indexes. */
  schema: string[];
  /** By table. */
  rows: Record<string, SqlStorageValue[][]>;
}

class Storage extends DurableObject {
  override async fetch(request: Request): Promise<Response> {
    if (request.method === "PUT") await this.#write(await request.json<Contents>());
    return Response.json(await this.#read());
  }

  override alarm(): void {}

  async #read(): Promise<Contents> {
    const { kv, sql } = this.ctx.storage;
    const made = sql
      .exec<{ type: string; name: string; sql: string }>(
        "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL AND name NOT GLOB '_*'",
      )
      .toArray();
    const tables = made.filter(({ type }) => type === "table");
    return {
      alarm: await this.ctx.storage.getAlarm(),
      values: Object.fromEntries(kv.list()),
      schema: made.map((it) => it.sql),
      rows: Object.fromEntries(
        tables.map(({ name }) => [name, [...sql.exec(`SELECT * FROM ${name}`).raw()]]),
      ),
    };
  }

  async #write({ alarm, values, schema, rows }: Contents): Promise<void> {
    const { kv, sql } = this.ctx.storage;
    for (const [key, value] of Object.entries(values)) kv.put(key, value);
    for (const statement of schema) sql.exec(statement);
    for (const [table, all] of Object.entries(rows)) {
      for (const row of all)
        sql.exec(`INSERT INTO ${table} VALUES (${row.map(() => "?").join()})`, ...row);
    }
    if (alarm !== null) await this.ctx.storage.setAlarm(alarm);
  }
}

export class Sandbox extends Storage {}
export class Register extends Storage {}

export default {
  fetch(request, env) {
    const [, binding = "", name = ""] = new URL(request.url).pathname.split("/");
    return env[binding]?.getByName(name).fetch(request) ?? new Response(null, { status: 404 });
  },
} satisfies ExportedHandler<Record<string, DurableObjectNamespace | undefined>>;
