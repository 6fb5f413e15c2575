import * as tensorheap from "./node_modules/tensorheap/pkg/esm/index.js";
import { exercise } from "./src/exercise.js";

postMessage(exercise(tensorheap));
