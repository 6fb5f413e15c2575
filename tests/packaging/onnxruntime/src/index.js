import { exercise } from "./exercise.js";

globalThis.report = exercise("/model.onnx");
