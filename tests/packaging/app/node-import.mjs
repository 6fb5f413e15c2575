import * as tensorheap from "tensorheap";
import { exercise } from "./src/exercise.js";

console.log(JSON.stringify(exercise(tensorheap)));
