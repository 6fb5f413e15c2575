// Runs tsc on all source. A folder with a tsconfig.json of its own is checked by that one.
import { dirname } from "node:path";
import { at } from "./build/layout.js";
import { buildPackage } from "./build/package.js";
import { write } from "./build/step.js";
import { attempt, main, say, Stop } from "./setup/commands.mjs";
import { installPackages } from "./setup/packages.mjs";
import { projectFiles } from "./project-files.js";

await main(async () => {
  await buildPackage({ types: true, viewer: false });
  for (const file of projectFiles("{examples,benches,www}/**/package-lock.json")) {
    installPackages(at(dirname(file)));
  }

  const own = projectFiles("{examples,benches,scripts,www}/**/tsconfig.json");
  const rest = projectFiles("**/*.{ts,mts,cts}").filter(
    (file) => !file.startsWith("tests/") && !own.some((c) => file.startsWith(`${dirname(c)}/`)),
  );
  const config = { extends: at("tsconfig.json"), include: [], files: rest.map((file) => at(file)) };
  write("build/tsconfig.json", JSON.stringify(config));

  const failed = ["build/tsconfig.json", ...own].filter((project) => {
    say(`tsc --project ${project}`);
    const tsc = at("node_modules/typescript/bin/tsc");
    return !attempt(process.execPath, [tsc, "--noEmit", "--project", project]);
  });
  if (failed.length > 0) throw new Stop(`Type errors in: ${failed.join(", ")}`);
});
