// Rewrites the reports in this folder: npm run api
import { buildPackage } from "../scripts/build/package.js";
import { write } from "../scripts/build/step.js";
import { main } from "../scripts/setup/commands.mjs";
import { apiReports } from "./reports.js";

await main(async () => {
  await buildPackage({ types: true, viewer: false });
  for (const { file, text } of apiReports()) write(`api/${file}`, text);
});
