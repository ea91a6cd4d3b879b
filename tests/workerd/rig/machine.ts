// What the engine runs for a container, whether bubblewrap or Docker makes it.

import type { ChildProcess } from "node:child_process";

export interface Boot {
  env: Record<string, string>;
  internet: boolean;
  /** 0 for any. */
  port: number;
  /** The id of the snapshot whose files it starts with. */
  from?: string;
}

export interface Machine {
  /** The runner's port on loopback, or null if it ended before it listened. */
  listening: Promise<number | null>;
  /** The exit code, once every process and the disk are gone. */
  exited: Promise<number>;
  /** Signals its first process. */
  signal(number: number): Promise<void>;
  kill(): Promise<void>;
  /** Copies its files under this id, and gives their size. */
  snapshot(id: string): Promise<number>;
  /** Puts a certificate at AUTHORITY_FILE. */
  trust(file: string): Promise<void>;
  /** Runs ./sidecar.ts in its closed network, until its stdin ends. */
  sidecar(folder: string): ChildProcess;
}

export const AUTHORITY_FILE = "/etc/cloudflare/certs/cloudflare-containers-ca.crt";
/** Where a closed container's resolver looks, and so where the sidecar listens. */
export const SIDECAR_ADDRESS = "127.0.0.53";
