/** docs/measurements.md, where each benchmark keeps one section: its method and its figures. */
import { readFileSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { at } from "../scripts/build/layout.js";
import { say } from "../scripts/setup/commands.mjs";

const PAGE = "docs/measurements.md";

/** Replaces the section of the npm script `name` with `markdown`, which starts with a `##` heading. */
export function record(name: string, markdown: string): void {
  const [opening, closing] = [`<!-- ${name} -->`, `<!-- end of ${name} -->`];
  const machine = `${cpus().length} cores of ${cpus()[0].model.trim()}`;
  const source = `*From \`npm run ${name}\`, on ${machine}, with Node ${process.versions.node}.*`;
  const section = [opening, markdown.trim(), source, closing].join("\n\n");
  const page = readFileSync(at(PAGE), "utf8");
  const [start, end] = [page.indexOf(opening), page.indexOf(closing)];
  writeFileSync(
    at(PAGE),
    start < 0
      ? `${page}\n${section}\n`
      : page.slice(0, start) + section + page.slice(end + closing.length),
  );
  say(`Wrote ${PAGE}`);
}
