/** A model's worker or process, on the onnxruntime-web that the model names. */
import { serve } from "./serve.js";

serve(async (url) => {
  const module = await import(/* webpackIgnore: true */ /* @vite-ignore */ url as string);
  return module.default ?? module;
});
