// What API Extractor says of each entry in package.json, from the declarations in pkg/types.
import { readFileSync } from "node:fs";
import { Extractor, ExtractorConfig, ExtractorLogLevel } from "@microsoft/api-extractor";
import { exports, name } from "../package.json";
import { at } from "../scripts/build/layout.js";

const SCRATCH = at("build/api");

export interface ApiReport {
  /** What users import. */
  entry: string;
  /** The path of its types. */
  declarations: string;
  /** The report's name in api/. */
  file: string;
  text: string;
}

function configFor(entry: string, file: string, declarations: string): ExtractorConfig {
  const compilerOptions = {
    lib: ["es2022", "dom"],
    types: [],
    module: "preserve",
    skipLibCheck: true,
  };
  return ExtractorConfig.prepare({
    configObject: {
      projectFolder: at(),
      mainEntryPointFilePath: declarations,
      newlineKind: "lf",
      compiler: { overrideTsconfig: { compilerOptions, files: [declarations] } },
      apiReport: {
        enabled: true,
        reportFileName: file,
        reportFolder: SCRATCH,
        reportTempFolder: at(SCRATCH, "new"),
        // Unexported types shape the API too. The other entries' are those of the main one.
        includeForgottenExports: entry === name,
      },
      messages: { compilerMessageReporting: { default: { logLevel: ExtractorLogLevel.Error } } },
    },
    configObjectFullPath: undefined,
    packageJsonFullPath: at("package.json"),
  });
}

export function apiReports(): ApiReport[] {
  return Object.entries(exports).flatMap(([subpath, target]) => {
    if (typeof target === "string") return [];
    const entry = name + subpath.slice(1);
    const file = `${entry.replaceAll("/", "-")}.api.md`;
    const declarations = at(target.types.default);
    const { errorCount } = Extractor.invoke(configFor(entry, file, declarations), {
      localBuild: true,
      messageCallback: (message) =>
        (message.handled = message.logLevel !== ExtractorLogLevel.Error),
    });
    if (errorCount > 0) throw new Error(`The declarations of ${entry} do not compile.`);
    return { entry, declarations, file, text: readFileSync(at(SCRATCH, "new", file), "utf8") };
  });
}
