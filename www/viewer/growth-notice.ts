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
    const [first, last] = [growth.holders[0]!, growth.holders.at(-1)!];
    const titles = [...new Set([first, last])].map((holder) => holderTitle(holders[holder]!));
    const name = element("button", "link", titles.join(" to "));
    name.addEventListener("click", () => show(first));
    const { isByRequest, riseCount } = growth;
    const when = isByRequest ? `in ${plural(riseCount, "request")}` : plural(riseCount, "time");
    const story =
      ` grew ${when}, usually by ${formatBytes(growth.usualRiseBytes)}. ` +
      `That adds up to ${formatBytes(growth.endBytes)} at the end.`;
    return element("p", "", element("strong", "", "Possible leak: "), name, story);
  });
  if (growing.length > MOST_LINES) {
    const more = plural(growing.length - MOST_LINES, "more label");
    lines.push(element("p", "", `The table marks ${more} with “only grows”.`));
  }
  notice.replaceChildren(...lines);
  notice.hidden = lines.length === 0;
}
