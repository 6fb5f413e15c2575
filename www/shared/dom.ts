/** The page's element with this id, which must be of this type. */
export function byId<T extends Element>(id: string, type: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/** A new element. Strings become text nodes, so a label can never become markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export interface Figure {
  name: string;
  value: string;
  note: string;
}

export function showFigures(list: HTMLDListElement, figures: Figure[]): void {
  list.replaceChildren(
    ...figures.map(({ name, value, note }) =>
      element(
        "div",
        "card",
        element("dt", "", name),
        element("dd", "value", value),
        element("dd", "muted", note),
      ),
    ),
  );
}

/** Shows a message in the element, or hides it when there is none. */
export function showMessage(target: HTMLElement, message: string | undefined): void {
  target.textContent = message ?? "";
  target.hidden = !message;
}
