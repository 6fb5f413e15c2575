import { once } from "node:events";
import { Worker } from "node:worker_threads";

await once(new Worker(new URL("node-import.mjs", import.meta.url)), "exit");
