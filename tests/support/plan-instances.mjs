// The benchmark's generated planning problems, for tests, which run without a TypeScript loader.
import { tsImport } from "tsx/esm/api";

export const { guillotine, large, mirrored, seeded, shuffled } = await tsImport(
  "../../benches/plan/instances.ts",
  import.meta.url,
);
