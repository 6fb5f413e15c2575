// The manual's examples: `js` blocks run, and `ts` blocks are excerpts of code that other tests run.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { globbySync } from "globby";
import { marked } from "marked";
import { ROOT } from "../support/toolchain.mjs";

const find = (...patterns) =>
  globbySync(patterns, { cwd: ROOT, gitignore: true, ignore: ["**/node_modules", "**/target"] });
const read = (file) => fs.readFileSync(join(ROOT, file), "utf8");
/** An excerpt from inside a function is shown without that function's indentation. */
const unindented = (code) => code.replace(/^[ \t]+|\r/gm, "").trim();

const headingIds = (page) =>
  marked
    .lexer(read(page))
    .filter(({ type }) => type === "heading")
    .map(({ text }) =>
      text
        .toLowerCase()
        .replace(/[^\p{L}\p{N}_ -]/gu, "")
        .replaceAll(" ", "-"),
    );

const sources = find("{examples,tests}/**/*.{ts,mts,cts,js,mjs,cjs,html}").map((file) =>
  unindented(read(file)),
);

/** A reader's project: it has the package and the libraries, and none of the repository's files. */
const project = fs.mkdtempSync(join(tmpdir(), "tensorheap-docs-"));
after(() => fs.rmSync(project, { recursive: true }));
fs.mkdirSync(join(project, "app/node_modules"), { recursive: true });
fs.symlinkSync(join(ROOT, "node_modules"), join(project, "node_modules"), "junction");
fs.symlinkSync(ROOT, join(project, "app/node_modules/tensorheap"), "junction");

for (const page of find("README.md", "docs/*.md").sort()) {
  const tokens = [];
  marked.walkTokens(marked.lexer(read(page)), (token) => void tokens.push(token));
  const blocks = (...languages) =>
    tokens.filter(({ type, lang }) => type === "code" && languages.includes(lang?.split(" ")[0]));

  for (const [index, { text }] of blocks("js", "javascript", "mjs").entries()) {
    test(`${page}: js example ${index + 1} runs`, () => {
      const cwd = fs.mkdtempSync(join(project, "app/example-"));
      fs.writeFileSync(join(cwd, "example.mjs"), text);
      const options = { cwd, encoding: "utf8", timeout: 120_000 };
      const { status, stderr } = spawnSync(process.execPath, ["example.mjs"], options);
      assert.equal(status, 0, `${text}\n\n${stderr}`);
    });
  }

  for (const [index, { text }] of blocks("ts", "typescript").entries()) {
    test(`${page}: ts fragment ${index + 1} is an excerpt`, () => {
      const found = sources.some((source) => source.includes(unindented(text)));
      assert.ok(found, `No file under examples/ or tests/ holds:\n${text}`);
    });
  }

  test(`${page}: links lead to files and headings that exist`, () => {
    const broken = tokens
      .filter(({ type, href }) => ["link", "image"].includes(type) && !/^\w+:/.test(href))
      .map(({ href }) => href)
      .filter((href) => {
        const [path, id] = href.split("#");
        const target = path ? join(dirname(page), path) : page;
        return !fs.existsSync(join(ROOT, target)) || (id && !headingIds(target).includes(id));
      });
    assert.deepEqual(broken, []);
  });
}
