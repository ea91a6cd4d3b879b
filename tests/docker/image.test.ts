// The template's Dockerfile, built and run. The double stands between the template and Docker, so
// this needs no image from a registry.

import { after, before, describe } from "node:test";

import { onWorkerd } from "../workerd/rig/bridges.ts";
import { hex } from "../workerd/rig/client.ts";
import { docker } from "../workerd/rig/docker.ts";
import { TemplateCopy } from "../workerd/rig/template.ts";
import { imageTests, STATIC_RUNNER } from "./rig.ts";

describe("the shipped image", () => {
  const image = `evermore-test/template:${hex(4)}`;
  before(async () => {
    const template = new TemplateCopy(STATIC_RUNNER);
    await docker("buildx", "build", "--load", "--tag", image, template.path).finally(() =>
      template.remove(),
    );
  });
  after(() => docker("image", "rm", image));
  onWorkerd("behind the double", {}, imageTests, { image });
});
