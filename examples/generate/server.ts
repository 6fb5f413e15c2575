import { createServer, type Server } from "node:http";
import type { Model } from "./model.js";

/** Answers `GET /?text=…` with the model's continuation, as it is generated. */
export function serve(model: Model, maxTokens: number): Server {
  return createServer(async (request, response) => {
    const text = new URLSearchParams(request.url?.split(/\?(.*)/)[1]).get("text") ?? "";
    const hangUp = new AbortController();
    response.on("close", () => hangUp.abort());
    response.setHeader("Content-Type", "text/plain; charset=utf-8");
    response.setHeader("X-Content-Type-Options", "nosniff");
    try {
      const pending: number[] = [];
      for await (const token of model.generate(text, { maxTokens, signal: hangUp.signal })) {
        pending.push(token);
        // A token may end in the middle of a character.
        if (!model.decode(pending).endsWith("\uFFFD"))
          response.write(model.decode(pending.splice(0)));
      }
      response.end(model.decode(pending));
    } catch (error) {
      if (response.headersSent) return void response.destroy();
      response.statusCode = error instanceof RangeError ? 400 : 500;
      response.end(`${(error as Error).message}\n`);
    }
  });
}
