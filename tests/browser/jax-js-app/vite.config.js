import { tensorheapJax } from "tensorheap/jax-js/plugin";

export default { plugins: [tensorheapJax()] };
