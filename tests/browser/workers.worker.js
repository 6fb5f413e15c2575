import * as tensorheap from "/pkg/esm/index.js";
import { work } from "../support/threads.mjs";

self.onmessage = ({ data }) => work(tensorheap, data, (message) => self.postMessage(message));
