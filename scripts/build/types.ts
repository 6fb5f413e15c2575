import { readFileSync, rmSync } from "node:fs";
import { posix } from "node:path";
import { Extractor, ExtractorConfig, ExtractorLogLevel } from "@microsoft/api-extractor";
import ts from "typescript";
import { ROOT, Stop } from "../setup/commands.mjs";
import { at, ENTRIES } from "./layout.js";
import { write } from "./step.js";

const EMITTED = "build/types";

/** These merge with TypeScript's own libraries, and stand in for those that a user leaves out. */
const GLOBALS = `
declare global {
  interface SymbolConstructor {
    readonly dispose: unique symbol;
  }
  namespace WebAssembly {
    interface Memory {}
    interface Module {}
  }
}
`;

function stopOn(diagnostics: readonly ts.Diagnostic[], title: string): void {
  if (diagnostics.length === 0) return;
  const host = ts.createCompilerHost({});
  throw new Stop(`${title}\n${ts.formatDiagnostics(diagnostics, host)}`);
}

/** One declaration file for each source file, less what is marked internal. */
function emit(): void {
  const { config } = ts.readConfigFile(at("tsconfig.json"), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const sources = ENTRIES.map(({ source }) => at(`pkg-template/${source}.ts`));
  const program = ts.createProgram(
    [
      ...sources,
      ...["bridge/wasm", "models/onnx"].map((folder) => at("pkg-template", folder, "inlined.d.ts")),
    ],
    {
      ...options,
      noEmit: false,
      declaration: true,
      emitDeclarationOnly: true,
      stripInternal: true,
      rootDir: at("pkg-template"),
      outDir: at(EMITTED),
    },
  );
  rmSync(at(EMITTED), { recursive: true, force: true });
  stopOn(program.emit().diagnostics, "The declarations could not be written:");
}

/** The core API in one file, which holds only what its exports reach. */
function rollUpApi(): void {
  const compilerOptions = {
    lib: ["esnext", "dom"],
    types: [],
    module: "preserve",
    skipLibCheck: true,
    paths: { "#glue": [at("build/wasm/tensorheap.d.ts")] },
  };
  const api = at(EMITTED, "api.d.ts");
  const config = ExtractorConfig.prepare({
    configObject: {
      projectFolder: ROOT,
      mainEntryPointFilePath: api,
      newlineKind: "lf",
      compiler: { overrideTsconfig: { compilerOptions, files: [api] } },
      dtsRollup: { enabled: true, untrimmedFilePath: at("pkg/types/api.d.ts") },
      messages: { compilerMessageReporting: { default: { logLevel: ExtractorLogLevel.Error } } },
    },
    configObjectFullPath: undefined,
    packageJsonFullPath: at("package.json"),
  });
  const { succeeded } = Extractor.invoke(config, {
    messageCallback: (message) => (message.handled = message.logLevel !== ExtractorLogLevel.Error),
  });
  if (!succeeded) throw new Stop("The declarations could not be rolled up.");
  // The roll-up exports every class as a value, though only the error is one at run time.
  const text = readFileSync(at("pkg/types/api.d.ts"), "utf8").replace(
    /^export (declare class (?!TensorHeapError\b)(\w+)[^]*?^})/gm,
    "$1\nexport type { $2 };",
  );
  write("pkg/types/api.d.ts", text + GLOBALS);
}

/** The modules that the main entry does not reach, and whose declarations therefore stand alone. */
const BESIDE_THE_ROLL_UP = /^(adapters|models)\/|^io\/(index|types)$/;

/**
 * Publishes a declaration file and those that it imports. Imports of the core are pointed at the
 * roll-up, so that every entry means the same `Pool` and `Session`.
 */
function publish(source: string, done: Set<string>): void {
  if (done.has(source)) return;
  done.add(source);
  const folder = posix.dirname(source);
  const text = readFileSync(at(EMITTED, `${source}.d.ts`), "utf8")
    .replace(/^import "\..*\n/gm, "")
    .replace(/"(\.\.?\/[^"]+)\.js"/g, (specifier, path: string) => {
      const target = posix.join(folder, path);
      if (folder !== "." && !BESIDE_THE_ROLL_UP.test(target)) {
        return `"${posix.relative(folder, "api")}.js"`;
      }
      publish(target, done);
      return specifier;
    });
  write(`pkg/types/${source}.d.ts`, text.trim() === "" ? "export {};\n" : text);
}

/** Compiles the result as a user would: without `esnext.disposable`, Node's types or `#glue`. */
function check(): void {
  const program = ts.createProgram(
    ENTRIES.map(({ source }) => at(`pkg/types/${source}.d.mts`)),
    {
      strict: true,
      module: ts.ModuleKind.Node16,
      lib: ["lib.es2022.d.ts", "lib.dom.d.ts"],
      types: [],
    },
  );
  const ours = program.getSourceFiles().filter((file) => file.fileName.includes("/pkg/types/"));
  stopOn(
    ours.flatMap((file) => program.getSemanticDiagnostics(file)),
    "The published types do not compile alone. Mark what leaks as @internal:",
  );
}

/** Writes pkg/types/. As with the code, the one copy is CommonJS and `import` gets a wrapper. */
export function writeTypes(): void {
  emit();
  rollUpApi();
  const done = new Set(["api"]);
  for (const { source } of ENTRIES) {
    publish(source, done);
    write(`pkg/types/${source}.d.mts`, `export * from "./${posix.basename(source)}.js";\n`);
  }
  write("pkg/types/package.json", '{ "type": "commonjs" }\n');
  check();
}
