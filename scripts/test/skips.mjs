/**
 * A node:test reporter that lists the tests that did not run, one a line.
 * @param {AsyncIterable<import("node:test/reporters").TestEvent>} events
 */
export default async function* skips(events) {
  for await (const { type, data } of events) {
    if (type !== "test:pass" && type !== "test:fail") continue;
    const reason = data.skip ?? data.todo;
    if (reason !== undefined && reason !== false) yield `${data.name}: ${reason}\n`;
  }
}
