import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

/** The folders of pkg-template, lowest first. Each uses only those before it. */
const LAYERS = [
  "base",
  "bridge",
  "plan",
  "formats",
  "io",
  "pool",
  "inspect",
  "models",
  "adapters",
  "cli",
];
const ADAPTERS = ["jax-js", "tfjs", "onnxruntime", "transformers"];

function forbidding(files, ...patterns) {
  return { files: [files], rules: { "no-restricted-imports": ["error", { patterns }] } };
}

function above(layer) {
  const at = LAYERS.indexOf(layer);
  const folders = LAYERS.slice(at + 1).map((name) => `${name}/`);
  // The entries stand between the models and the adapters.
  const entries = at < LAYERS.indexOf("adapters") ? ["(index|api|slim)\\.js"] : [];
  return {
    regex: `^(\\.\\./)+(${[...folders, ...entries].join("|")})`,
    message: `${layer}/ may use only ${LAYERS.slice(0, at).join(", ") || "itself"}.`,
  };
}

const layers = [
  ...LAYERS.slice(0, -1).map((layer) => forbidding(`pkg-template/${layer}/**`, above(layer))),
  forbidding("pkg-template/adapters/**", above("adapters"), {
    regex: `^(\\.\\./)+(adapters/)?(${ADAPTERS.join("|")})/(?!index\\.js$)`,
    message: "An adapter uses another only through its index.ts.",
  }),
  forbidding("pkg-template/adapters/tracking/**", above("adapters"), {
    regex: `^(\\.\\./)+(adapters/)?(${ADAPTERS.join("|")})/`,
    message: "tracking/ serves the adapters, and uses none of them.",
  }),
];

export default defineConfig(
  globalIgnores(["pkg/", "build/", "**/target/", "**/dist/", "examples/*/{pkg,build}/"]),
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: { ...globals.node, ...globals.browser, gc: "readonly" } },
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      eqeqeq: ["error", "smart"],
      "@typescript-eslint/no-unused-vars": [
        "error",
        { argsIgnorePattern: "^_", varsIgnorePattern: "^_", ignoreRestSiblings: true },
      ],
    },
  },
  layers,
  { files: ["**/*.{cjs,cts}"], rules: { "@typescript-eslint/no-require-imports": "off" } },
  // A test reads a getter only to see it throw.
  { files: ["tests/**"], rules: { "@typescript-eslint/no-unused-expressions": "off" } },
);
