// The site is built once, and each browser started once, for all the tests under www/.
import { after } from "node:test";
import { inEachBrowser, serveSite } from "../support/www.mjs";
import { holderTests } from "./www/holders.mjs";
import { linkTests } from "./www/links.mjs";
import { siteTests } from "./www/site.mjs";
import { settled } from "./www/steps.mjs";
import { viewerTests } from "./www/viewer.mjs";

const site = await serveSite();
after(() => site.close());

inEachBrowser("the site", (visit, browser) => {
  /** By default on the smallest sample. */
  async function viewer(t, { url = `${site.url}viewer/#sample=rten-minilm`, viewport } = {}) {
    const page = await visit(t, url, viewport);
    await settled(page);
    return page;
  }
  for (const define of [viewerTests, holderTests, linkTests, siteTests]) {
    define({ site, browser, visit, viewer });
  }
});
