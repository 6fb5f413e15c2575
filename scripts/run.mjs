// What every npm script starts with: node scripts/run.mjs [--build] [node options] FILE [arguments]
// It installs the npm packages, builds the package if asked to, and runs FILE through tsx.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { main, ROOT } from "./setup/commands.mjs";
import { installMeanwhile } from "./setup/meanwhile.mjs";
import { checkNode } from "./setup/node.mjs";
import { installPackages, isInstalled } from "./setup/packages.mjs";

/**
 * @param {string[]} args
 * @returns {Promise<number>} The exit status.
 */
async function runThroughTsx(args) {
  const child = spawn(process.execPath, ["--import", "tsx", ...args], {
    cwd: ROOT,
    stdio: "inherit",
  });
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM"])) {
    process.on(signal, () => child.kill(signal));
  }
  const [status, signal] = await once(child, "exit");
  return status ?? 128 + constants.signals[/** @type {NodeJS.Signals} */ (signal)];
}

await main(async () => {
  const args = process.argv.slice(2);
  checkNode(process.versions.node);
  const willBuild = ["--build", "scripts/start.ts"].includes(args[0]);
  if (willBuild && !isInstalled(ROOT)) installMeanwhile("buildEnv");
  installPackages(ROOT);
  if (args[0] === "--build") {
    args.shift();
    process.exitCode = await runThroughTsx(["scripts/build.ts", "--fast"]);
  }
  process.exitCode ||= await runThroughTsx(args);
});
