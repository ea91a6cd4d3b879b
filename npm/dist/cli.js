#!/usr/bin/env node
// `host-harness`, for npx.

import { launch } from "./launch.js";

launch(process.argv.slice(2));
