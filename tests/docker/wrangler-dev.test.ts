// The template under `wrangler dev`, with workerd's own `ctx.container` and real containers. wrangler
// pulls a sidecar image: Cloudflare's, or the one that MINIFLARE_CONTAINER_EGRESS_IMAGE names.

import { CONTRACT_WORKER, containerContract } from "../workerd/contract.ts";
import { imageTests, underWranglerDev } from "./rig.ts";

underWranglerDev("ctx.container, on workerd with Docker", containerContract, CONTRACT_WORKER);

underWranglerDev("the template, on workerd with Docker", (bridge) => {
  imageTests(bridge);
});
