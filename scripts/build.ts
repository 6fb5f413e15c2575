// Builds the npm package into pkg/. With --fast, it leaves out the types and the viewer.
import { parseArgs } from "node:util";
import { buildPackage } from "./build/package.js";
import { main } from "./setup/commands.mjs";

const { values } = parseArgs({ options: { fast: { type: "boolean" } } });
await main(() => buildPackage({ types: !values.fast, viewer: !values.fast }));
