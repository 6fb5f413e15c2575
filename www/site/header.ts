import type { Connect, Plugin } from "vite";

/** Each page's address from the site's root. */
const PAGES = {
  Manual: "manual/",
  Reference: "reference/",
  Viewer: "viewer/",
  Generate: "generate.html",
  Search: "demo.html",
};

const rootFrom = (path: string) => (path.includes("/") ? "../" : "./");

/** The bar at the top of the page at `path`, which counts from the site's root. */
export function header(path: string, icon: string): string {
  const root = rootFrom(path);
  const links = Object.entries(PAGES).map(([name, address]) => {
    const current = path.startsWith(address) ? ' aria-current="page"' : "";
    return `<a href="${root}${address}"${current}>${name}</a>`;
  });
  return `<header>
    <a class="brand" href="${root}"><img src="${icon}" alt="" />tensorheap</a>
    <nav aria-label="Pages">${links.join("")}</nav>
  </header>`;
}

/** The line at the bottom of that page. */
export function footer(path: string): string {
  const root = rootFrom(path);
  return `<footer class="muted">
    <a href="${root}manual/license-mit.txt">MIT</a> or
    <a href="${root}manual/license-apache.txt">Apache-2.0</a> ·
    <a href="${root}licenses.txt">Licences of the libraries in these pages</a>
  </footer>`;
}

/** Gives each page both, the bar in place of its own `<header>`, which holds only the name. */
export function siteHeader(): Plugin {
  return {
    name: "site-header",
    transformIndexHtml: {
      order: "pre",
      handler: (html, { path }) =>
        html
          .replace(/<header>.*<\/header>/s, header(path.slice(1), "/shared/icon.svg"))
          .replace("</main>", `</main>${footer(path.slice(1))}`),
    },
    // A static host does this for any folder. The pages' links are relative, and need the slash.
    configureServer: ({ middlewares }) => void middlewares.use(addSlash),
    configurePreviewServer: ({ middlewares }) => void middlewares.use(addSlash),
  };
}

const addSlash: Connect.NextHandleFunction = ({ url = "" }, response, next) => {
  const [path, query = ""] = url.split(/(?=\?)/);
  if (!Object.values(PAGES).includes(`${path.slice(1)}/`)) return next();
  response.writeHead(302, { Location: `${path}/${query}` }).end();
};
