// Browsers are the one thing that set-up cannot put in the cache: it finds them, or says what to install.
import { existsSync } from "node:fs";
import { which } from "./commands.mjs";

/**
 * @param {string} setting An environment variable that overrides the search.
 * @param {string[]} names
 * @param {string} onMac
 */
function find(setting, names, onMac) {
  const found = names.map((name) => which(name)).find(Boolean);
  return process.env[setting] || found || (existsSync(onMac) ? onMac : undefined);
}

export const chromiumPath = () =>
  find(
    "CHROMIUM",
    ["chromium", "chromium-browser", "google-chrome"],
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
  );

export const firefoxPath = () =>
  find("FIREFOX", ["firefox", "firefox-esr"], "/Applications/Firefox.app/Contents/MacOS/firefox");

/**
 * @param {"chromium" | "firefox" | "webkit"} browser
 * @returns {string | false} What to install before this browser can be driven.
 */
export function browserMissing(browser) {
  if (browser === "chromium") {
    return !chromiumPath() && "install Chromium (Debian: chromium), or set CHROMIUM to its path";
  }
  if (browser === "webkit") {
    const found = which("WebKitWebDriver") && which("Xvfb");
    return !found && "install WebKitGTK's driver and Xvfb (Debian: webkit2gtk-driver, xvfb)";
  }
  return !firefoxPath() && "install Firefox (Debian: firefox-esr), or set FIREFOX to its path";
}

/** Tests talk to the loopback interface only. */
export const CHROMIUM_FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  // Chromium refuses to start its sandbox as root.
  ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
];

export const FIREFOX_PREFS = {
  "services.settings.server": "data:,#remote-settings-dummy/v1",
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "dom.max_script_run_time": 0,
};
