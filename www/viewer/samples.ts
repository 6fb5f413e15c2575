/** The address of each sample trace, by file name. The package's own viewer has none. */
export const SAMPLES = new Map(
  Object.entries(
    import.meta.glob<string>("../../traces/*.trace", {
      query: "?url",
      import: "default",
      eager: true,
    }),
  ).map(([path, url]) => [path.slice(path.lastIndexOf("/") + 1), url]),
);

export const FIRST_SAMPLE = "model-swap.trace";
