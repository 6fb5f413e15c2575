/** The manual as pages of the site, made from the README and docs/. */
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { globbySync } from "globby";
import { Marked, Renderer, type Tokens } from "marked";
import type { Plugin } from "vite";
import { footer, header } from "./header.js";

const ROOT = new URL("../../", import.meta.url);
const MEDIA_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css",
  ".svg": "image/svg+xml",
  ".png": "image/png",
  ".txt": "text/plain; charset=utf-8",
};

/** The name in the site's folder `manual/` of each file that it is made from. */
function publishedNames(): Map<string, string> {
  const patterns = ["*.md", "docs/*.md", "docs/images/*", "LICENSE-*"];
  patterns.push("www/shared/{site.css,icon.svg}", "www/site/manual.css");
  return new Map(
    globbySync(patterns, { cwd: fileURLToPath(ROOT) }).map((source) => {
      const { name, ext } = posix.parse(source === "README.md" ? "index.md" : source);
      return [source, name.toLowerCase() + (ext === ".md" ? ".html" : ext || ".txt")];
    }),
  );
}

/** A cell with more characters than this is prose, which a narrow column would make hard to read. */
const LONGEST_FIGURE = 48;
/** A picture is never drawn so small that its letters are under this size. It scrolls instead. */
const LEAST_LETTER_PIXELS = 11;
const LEAST_SCREENSHOT_PIXELS = 840;

function leastWidth(path: string): number {
  if (!path.endsWith(".svg")) return LEAST_SCREENSHOT_PIXELS;
  const svg = readFileSync(new URL(path, ROOT), "utf8");
  const [width, letters] = [/viewBox="\S+ \S+ ([\d.]+)/, /font-size="([\d.]+)/].map((pattern) =>
    Number(pattern.exec(svg)?.[1]),
  );
  return Math.ceil((width * LEAST_LETTER_PIXELS) / letters) || 0;
}

/** On a phone, a table of prose shows each row as a paragraph, and each cell under its heading. */
function table(renderer: Renderer, token: Tokens.Table): string {
  const isProse = token.rows.flat().some(({ text }) => text.length > LONGEST_FIGURE);
  const isFigures = token.align.includes("right");
  const headings = token.header.map(({ tokens }) =>
    renderer.parser.parseInline(tokens).replace(/<[^>]*>/g, ""),
  );
  let cellCount = 0;
  return Renderer.prototype.table
    .call(renderer, token)
    .replace(/<td/g, () => `<td data-heading="${headings[cellCount++ % headings.length]}"`)
    .replace("<table", isProse && !isFigures ? '<table class="prose"' : "<table");
}

/** Links to every page, under its own title. */
function contents(names: Map<string, string>): string {
  const links = [...names]
    .filter(([source]) => /^(docs\/.*|CHANGELOG)\.md$/.test(source))
    .map(([source, name]) => {
      const title = /^# (.*)/m.exec(readFileSync(new URL(source, ROOT), "utf8"))?.[1] ?? name;
      return { name, html: new Marked().parseInline(title, { async: false }) };
    })
    .sort((a, b) => a.html.localeCompare(b.html, "en"))
    .map(({ name, html }) => `<li><a href="${name}">${html}</a></li>`);
  return `<aside aria-labelledby="all-pages"><h2 id="all-pages">All pages</h2><ul>${links.join("")}</ul></aside>`;
}

function render(source: string, markdown: string, names: Map<string, string>): string {
  /** `undefined` for a file of the repository that the site does not have. */
  const published = (href: string) => {
    if (/^(\w+:|#)/.test(href)) return href;
    const [path, fragment] = href.split("#");
    const name = names.get(posix.join(posix.dirname(source), path!));
    return name && fragment ? `${name}#${fragment}` : name;
  };
  let title: string | undefined;
  const idCounts = new Map<string, number>();
  const marked = new Marked({
    renderer: {
      heading({ tokens, depth }) {
        const html = this.parser.parseInline(tokens);
        const text = html.replace(/<[^>]*>/g, "");
        title ??= text;
        // The ids that GitHub gives, which the manual's links are written for.
        const id = text
          .toLowerCase()
          .replace(/&#?\w+;|[^\p{L}\p{N}_ -]/gu, "")
          .replaceAll(" ", "-");
        const count = idCounts.get(id) ?? 0;
        idCounts.set(id, count + 1);
        return `<h${depth} id="${count > 0 ? `${id}-${count}` : id}">${html}</h${depth}>`;
      },
      link(token) {
        const href = published(token.href);
        if (href === undefined) return this.parser.parseInline(token.tokens);
        return Renderer.prototype.link.call(this, { ...token, href });
      },
      image(token) {
        const href = published(token.href);
        const image = Renderer.prototype.image.call(this, { ...token, href: href ?? "" });
        if (href === undefined || href === token.href) return image;
        const pixels = leastWidth(posix.join(posix.dirname(source), token.href));
        return `<span class="picture" tabindex="0" style="--least: ${pixels}px">${image}</span>`;
      },
      table(token) {
        return table(this, token);
      },
    },
  });
  const body = marked.parse(markdown, { async: false });
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8" />
    <meta name="viewport" content="width=device-width, initial-scale=1" />
    <meta name="color-scheme" content="light dark" />
    <title>${title} · tensorheap manual</title>
    <link rel="icon" href="icon.svg" />
    <link rel="stylesheet" href="site.css" />
    <link rel="stylesheet" href="manual.css" />
  </head>
  <body>
    ${header("manual/", "icon.svg")}
    <main>
      <article>${body}</article>
      ${contents(names)}
    </main>
    ${footer("manual/")}
  </body>
</html>
`;
}

function contentOf(source: string, names: Map<string, string>): string | Uint8Array {
  const bytes = readFileSync(new URL(source, ROOT));
  return source.endsWith(".md") ? render(source, String(bytes), names) : bytes;
}

export function manual(): Plugin {
  return {
    name: "manual",
    generateBundle() {
      const names = publishedNames();
      for (const [source, name] of names) {
        this.emitFile({
          type: "asset",
          fileName: `manual/${name}`,
          source: contentOf(source, names),
        });
      }
    },
    configureServer({ middlewares }) {
      middlewares.use("/manual/", ({ url = "" }, response, next) => {
        const wanted = url.split("?")[0]!.slice(1) || "index.html";
        const names = publishedNames();
        const [source] = [...names].find(([, name]) => name === wanted) ?? [];
        if (source === undefined) return next();
        response.setHeader("Content-Type", MEDIA_TYPES[posix.extname(wanted)] ?? "text/plain");
        response.end(contentOf(source, names));
      });
    },
  };
}
