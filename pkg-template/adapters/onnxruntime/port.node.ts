/** A child process's end of the line to its model. */
import type { Send } from "./port.js";
import type { Command } from "./protocol.js";

export function openPort(onCommand: (command: Command) => void): Send {
  // `process.exit` would wait for V8 to finish compiling ORT.
  const end = () => process.kill(process.pid, "SIGKILL");
  if (!process.connected) end();
  process.on("disconnect", end).on("message", onCommand);
  // These reach a whole process group, and the app may want to finish its requests first.
  for (const signal of ["SIGINT", "SIGHUP"]) process.on(signal, () => {});
  return (reply) => void process.send?.(reply, undefined, undefined, (error) => error && end());
}
