import { exercise } from "./src/exercise.js";

console.log(JSON.stringify(await exercise("model.onnx")));
