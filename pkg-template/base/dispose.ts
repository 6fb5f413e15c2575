/**
 * The bundler puts this in place of every `Symbol.dispose` in the package. Where the engine has no
 * such symbol, compiled `using` declarations look for the registered one.
 */
const DISPOSE =
  (Reflect.get(Symbol, "dispose") as symbol | undefined) ?? Symbol.for("Symbol.dispose");

export { DISPOSE as "Symbol.dispose" };
