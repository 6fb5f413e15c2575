import type { Plugin } from "vite";

/** Each page's address from the site's root. */
const PAGES = { Manual: "manual/", Viewer: "viewer/", Demo: "demo.html" };

/** The bar at the top of the page at `path`, which counts from the site's root. */
export function header(path: string, icon: string): string {
  const root = path.includes("/") ? "../" : "./";
  const links = Object.entries(PAGES).map(([name, address]) => {
    const current = path.startsWith(address) ? ' aria-current="page"' : "";
    return `<a href="${root}${address}"${current}>${name}</a>`;
  });
  return `<header>
    <a class="brand" href="${root}"><img src="${icon}" alt="" />tensorheap</a>
    <nav aria-label="Pages">${links.join("")}</nav>
  </header>`;
}

/** Gives each page that bar, in place of its own `<header>`, which holds only the name. */
export function siteHeader(): Plugin {
  return {
    name: "site-header",
    transformIndexHtml: {
      order: "pre",
      handler: (html, { path }) =>
        html.replace(/<header>.*<\/header>/s, header(path.slice(1), "/shared/icon.svg")),
    },
  };
}
