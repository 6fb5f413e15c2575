/** Compares by major and minor number, so a prerelease counts as the release that it leads to. */
export function isOlder(version: string, oldest: string): boolean {
  const [[major, minor], [oldestMajor, oldestMinor]] = [version, oldest].map((text) =>
    text.split(".").map(Number),
  );
  return major < oldestMajor || (major === oldestMajor && minor < oldestMinor);
}
