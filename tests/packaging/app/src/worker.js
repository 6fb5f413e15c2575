import * as tensorheap from "tensorheap";
import { exercise } from "./exercise.js";

postMessage(exercise(tensorheap));
