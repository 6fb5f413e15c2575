// What scripts/build/onnx-module.ts writes, and the bundler inlines.

declare module "#onnx-text" {
  const text: string;
  export default text;
}

declare module "#onnx-glue" {
  interface Scanner {
    wanted(): number | undefined;
    feed(window: Uint8Array): void;
    finish(): Uint8Array<ArrayBuffer>;
    externals(): unknown;
    quantisesActivations(): boolean;
  }

  /** The exports of src/onnx/exports.rs, with a state of their own. */
  export default function (): {
    initSync(source: { module: WebAssembly.Module }): void;
    Scanner: new (sizeBytes: number) => Scanner;
    tensors(structure: Uint8Array): unknown;
    whole(structure: Uint8Array, settings: object): unknown;
    leastForStages(structure: Uint8Array, settings: object): unknown;
    withSubgraphsInline(structure: Uint8Array, tag: string): unknown;
    probe(structure: Uint8Array, settings: object): unknown;
    stages(structure: Uint8Array, settings: object, shapes: object): unknown;
  };
}
