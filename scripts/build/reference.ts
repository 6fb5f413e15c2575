// The reference, from the doc comments: TypeDoc's pages, with rustdoc's in their folder `rust`.
import { cpSync, readFileSync } from "node:fs";
import { run, Stop } from "../setup/commands.mjs";
import { rustEnv } from "../setup/toolchain.mjs";
import { at } from "./layout.js";
import { step, write } from "./step.js";

export const REFERENCE = "build/reference";
const FRONT_PAGE = "www/site/reference.md";

/** The source of each module that the package exports, and the name that users import it by. */
function exportedModules(): [source: string, name: string][] {
  const exports: Record<string, { types?: { default: string } }> = JSON.parse(
    readFileSync(at("package.json"), "utf8"),
  ).exports;
  return Object.entries(exports).flatMap(([path, { types }]) => {
    const source = types?.default.replace(/pkg\/types(.*)\.d\.ts/, "pkg-template$1.ts");
    return source ? [[at(source), `tensorheap${path.slice(1)}`]] : [];
  });
}

async function writeJavaScript(): Promise<void> {
  const { Application, Converter, ReflectionKind } = await import("typedoc");
  const names = new Map(exportedModules());
  const config = { extends: at("tsconfig.json"), include: [at("pkg-template")] };
  write("build/tsconfig.reference.json", JSON.stringify(config));
  const app = await Application.bootstrapWithPlugins({
    tsconfig: at("build/tsconfig.reference.json"),
    name: "tensorheap",
    entryPoints: [...names.keys()],
    readme: at(FRONT_PAGE),
    favicon: at("www/shared/icon.svg"),
    headings: { readme: false },
    navigation: { includeFolders: false },
    excludeInternal: true,
    excludePrivate: true,
    excludeExternals: true,
    disableSources: true,
    skipErrorChecking: true,
    // Types that users never name are not exported, and the front page links to the site around it.
    validation: { notExported: false, invalidPath: false },
    sortEntryPoints: false,
    logLevel: "Warn",
  });
  app.converter.on(Converter.EVENT_CREATE_DECLARATION, (context, declaration) => {
    if (!declaration.kindOf(ReflectionKind.Module)) return;
    const file = context.getSymbolFromReflection(declaration)?.declarations?.[0].getSourceFile();
    declaration.name = names.get(at(file?.fileName ?? "")) ?? declaration.name;
  });
  const project = await app.convert();
  if (!project) throw new Stop("TypeDoc could not read the package.");
  await app.generateDocs(project, at(REFERENCE));
}

function writeRust(): void {
  const env = rustEnv();
  const targetDir = at(env.CARGO_TARGET_DIR ?? "target");
  const flags = ["--quiet", "--no-deps", "--features=global", `--target-dir=${targetDir}`];
  run("cargo", ["doc", ...flags], { env });
  cpSync(at(targetDir, "doc"), at(REFERENCE, "rust"), { recursive: true });
}

export function buildReference(): Promise<void> {
  const inputs = ["pkg-template", "src", "docs/rust.md", "package.json", FRONT_PAGE];
  return step("Writing the reference", [...inputs, "scripts/build"], [REFERENCE], async () => {
    await writeJavaScript();
    writeRust();
  });
}
