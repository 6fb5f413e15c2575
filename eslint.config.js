import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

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
  { files: ["**/*.{cjs,cts}"], rules: { "@typescript-eslint/no-require-imports": "off" } },
  // A test reads a getter only to see it throw.
  { files: ["tests/**"], rules: { "@typescript-eslint/no-unused-expressions": "off" } },
);
