declare global {
  // Lets the package's types compile without the `esnext.disposable` library.
  interface SymbolConstructor {
    readonly dispose: unique symbol;
  }
}

/** Node's `console.log` prints what a method of this name returns. */
export const INSPECT = Symbol.for("nodejs.util.inspect.custom");
