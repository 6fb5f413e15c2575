/** The address of each sample trace, by name. */
export const SAMPLES = new Map(
  Object.entries(
    import.meta.glob<string>("../../traces/*.trace", {
      query: "?url",
      import: "default",
      eager: true,
    }),
  ).map(([path, url]) => [path.replace(/^.*\/|\.trace$/g, ""), url]),
);
