// What passes between this Worker and the lease core. The core's own types have the details.

export interface ErrorBody {
  error: "unauthorized" | "too_large" | "internal_error" | "unavailable";
  message: string;
  hint?: string;
}

/** A whole response. Its body is JSON, except in a page for a visitor. */
export interface CoreResponse {
  status: number;
  body: string;
  retryAfter: number | null;
}

/** What is asked of one lease id. */
export interface LeaseRequest {
  dialect: "current" | "v1";
  target: { generation?: string };
  action: { kind: string; with?: unknown };
}

/** A request, and the id whose machine is to get it. */
export interface Addressed {
  id: string;
  request: LeaseRequest;
}

export type HeaderList = [name: string, value: string][];

export interface Listing {
  after: string | null;
  limit: number;
  ended: boolean;
}

export type Route =
  | ({ kind: "respond" } & CoreResponse)
  | { kind: "readBody"; limit: number }
  | { kind: "readField"; field: string; limit: number }
  | { kind: "health" }
  | ({ kind: "list" } & Listing)
  | { kind: "listSnapshots"; prefix: string }
  | ({ kind: "usage" } & UsageQuery)
  | ({ kind: "lease" } & Addressed)
  | Relay;

export interface Relay extends Addressed {
  kind: "relay";
  path: string;
  limit: number;
}

export interface Visit extends Addressed {
  port: number;
  headers: HeaderList;
}

export type CoreEvent =
  | { kind: "request"; ticket: number; request: LeaseRequest }
  | { kind: "hungUp"; ticket: number }
  | { kind: "alarm" }
  | { kind: "done"; task: number; outcome: Outcome };

export type Effect =
  | { kind: "run"; id: number; task: Task }
  | { kind: "reply"; ticket: number; reply: Reply }
  | { kind: "log"; level: "info" | "warn"; event: string; message: string };

export type Reply =
  | ({ kind: "respond" } & CoreResponse)
  | { kind: "relay"; generation: string; bootId: string | null; holder: number | null }
  | ({ kind: "redirect" } & Addressed)
  | { kind: "outbound"; verdict: "allowed"; headers: HeaderList }
  | { kind: "outbound"; verdict: "blocked"; message: string }
  | { kind: "record"; record: string | null; slot: Slot | null };

export type Slot = "running" | "asleep" | "snapshot";

export type Task =
  | { kind: "save"; record: string | null; vault: string | null }
  | { kind: "takeSlot"; slot: Slot; most: number }
  | ({ kind: "start" } & Launch)
  | ({ kind: "call" } & RunnerCall)
  | { kind: "copyFiles"; asleep: string | null }
  | ({ kind: "ask" } & Addressed)
  | { kind: "meter"; entries: UsageEntry[] }
  | { kind: "readSpent"; day: number }
  | { kind: "disconnect"; port: number | null }
  | { kind: "pause"; ms: number }
  | { kind: "freeSlot" | "identify" | "find" | "watch" | "saveFiles" | "stop" | "destroy" };

export interface Launch {
  generation: string;
  spec: {
    instanceType: ContainerStartupOptions["instance"];
    network: "private" | "none";
    env: Record<string, string>;
    egress?: object;
  };
  /** Whoever's files they are, their handle is the id of a container snapshot. */
  origin: { handle: string } | null;
}

export interface RunnerCall {
  path: string;
  body: string | null;
  bootId: string | null;
  timeoutMs: number;
}

export type Outcome =
  | { kind: "done" | "full" | "running" }
  | { kind: "failed"; error: ErrorBody }
  | { kind: "stopped"; cause: StopCause }
  | { kind: "saved"; handle: string; bytes: number | null }
  | { kind: "identified"; system: string }
  | { kind: "spent"; nanoUsd: number }
  | { kind: "answered"; status: number; body: string };

export interface StopCause {
  kind: string;
}

export type Totals = Record<"boots" | "runningMs" | "cpuMs" | "nanoUsd", number>;

export interface UsageEntry {
  key: string;
  owner: Partial<Record<"companyId" | "environmentId" | "agentId" | "issueId", string | null>>;
  day: number;
  totals: Totals;
}

export interface UsageQuery {
  firstDay: number;
  by: "day" | "agent" | "environment" | "issue";
}

/** The dearest rows, and the number and the sum of all. */
export interface UsageSums {
  rows: { name: string | null; totals: Totals }[];
  whole: { rows: number; totals: Totals };
}
