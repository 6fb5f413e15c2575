import { element } from "../shared/dom.js";
import { formatBytes, plural } from "../shared/format.js";
import type { Scene } from "./scene.js";
import { holderTitle } from "./words.js";

const MOST_LINES = 3;

/** Names the labels that only grow. A name, when pressed, calls `show` with one of its holders. */
export function showGrowth(
  notice: HTMLElement,
  { growing = [], holders }: Scene,
  show: (holder: number) => void,
): void {
  const lines = growing.slice(0, MOST_LINES).map((growth) => {
    const name = element("button", "link", holderTitle(holders[growth.holder]!));
    name.addEventListener("click", () => show(growth.holder));
    const story =
      ` grew in ${plural(growth.riseCount, "request")}, usually by ` +
      `${formatBytes(growth.usualRiseBytes)}, and never shrank. ` +
      `It holds ${formatBytes(growth.endBytes)} at the end.`;
    return element("p", "", element("strong", "", "Possible leak: "), name, story);
  });
  if (growing.length > MOST_LINES) {
    const more = plural(growing.length - MOST_LINES, "more label");
    lines.push(element("p", "", `The table marks ${more} with “only grows”.`));
  }
  notice.replaceChildren(...lines);
  notice.hidden = lines.length === 0;
}
