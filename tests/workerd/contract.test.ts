// Holds the double to the contract of `ctx.container`.

import { CONTRACT_WORKER, containerContract } from "./contract.ts";
import { onWorkerd } from "./rig/bridges.ts";

onWorkerd("ctx.container, played by the double", {}, containerContract, {
  worker: CONTRACT_WORKER,
});
