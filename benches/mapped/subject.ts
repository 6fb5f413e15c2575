// What bench:mapped measures. It is bundled, and runs in a Node process or a browser's worker.
import { Tokenizer } from "@huggingface/tokenizers";
import { sha256 } from "@noble/hashes/sha2.js";
import type { Session, Tensor } from "tensorheap";
import { openFile } from "tensorheap/files";
import { loadSafetensors } from "tensorheap/safetensors";
import { isWeight, JSON_FILES, WEIGHTS_FILE } from "../../examples/generate/config.js";
import { Model, type ModelParts } from "../../examples/generate/model.js";
import { BAND_BYTES, type Weight } from "../../examples/generate/weights.js";

/** A budget in MiB for mapped weights, or `loadSafetensors` with no budget. */
export type Way = number | "loaded";
export const ROOMY_MIB = 1024;

export interface Place {
  /** The path or URL of the model's folder, and of the kernels' module. */
  folder: string;
  kernels: string;
}

const TEXT = "The old lighthouse keeper opened the door, and";
const TOKEN_COUNT = 32;
/** The engine optimises the kernels, and the pool learns the loop. */
const WARM_UP_TOKENS = 6;
const FIRST_TOKEN_ROUNDS = 5;

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function readWhole(source: string): Promise<Uint8Array> {
  const file = await openFile(source);
  const bytes = new Uint8Array(file.sizeBytes);
  await file.read(bytes, 0).finally(() => file.close());
  return bytes;
}

/** A loaded tensor, for the same decoder. Its pins cost nothing. */
function resident(tensor: Tensor, firstByte = 0): Weight {
  const { dtype, shape } = tensor;
  const rowBytes = tensor.byteLength / shape[0];
  const pin = { ptr: tensor.ptr + firstByte, release() {} };
  return {
    dtype,
    shape,
    pin: () => pin,
    rows: (first) => resident(tensor, first * rowBytes),
    gatherSync(indices, target) {
      const [from, to] = [tensor.data, target.data] as Float32Array[];
      const width = shape[1];
      indices.forEach((row, at) =>
        to.set(from.subarray(row * width, (row + 1) * width), at * width),
      );
    },
  };
}

export async function prepare({ folder, kernels }: Place) {
  const [config, tokenizer, tokenizerConfig] = await Promise.all(
    JSON_FILES.map(async (name) =>
      JSON.parse(new TextDecoder().decode(await readWhole(`${folder}/${name}`))),
    ),
  );
  const weights = `${folder}/${WEIGHTS_FILE}`;
  const parts: ModelParts = {
    kernels: await readWhole(kernels),
    config,
    tokenizer: new Tokenizer(tokenizer, tokenizerConfig),
    weights,
  };
  const loaded = async (session: Session) => {
    const tensors = await loadSafetensors(session, weights, { filter: isWeight });
    return new Map([...tensors].map(([name, tensor]) => [name, resident(tensor)]));
  };
  const load = (way: Way, onLogits?: (logits: Float32Array) => void) =>
    way === "loaded"
      ? Model.load({ ...parts, weights: loaded }, { maxBytes: ROOMY_MIB * 2 ** 20, onLogits })
      : Model.load(parts, { maxBytes: way * 2 ** 20, onLogits });

  /** Loads and generates once, for the peak memory. Returns the digest of all logits. */
  async function run(way: Way): Promise<string> {
    const hash = sha256.create();
    const model = await load(way, ({ buffer, byteOffset, byteLength }) =>
      hash.update(new Uint8Array(buffer, byteOffset, byteLength)),
    );
    for await (const _ of model.generate(TEXT, { maxTokens: TOKEN_COUNT }));
    return hash.digest().join();
  }

  async function timed(work: () => unknown): Promise<number> {
    const start = performance.now();
    await work();
    return performance.now() - start;
  }

  /** Median times. The ways take turns token by token, so that a disturbance hits them alike. */
  async function race(maxMib: number) {
    const models = [await load("loaded"), await load(ROOMY_MIB), await load(maxMib)];
    const streams = models.map((model) => model.generate(TEXT, { maxTokens: 2 * TOKEN_COUNT }));
    const band = new Uint8Array(new WebAssembly.Memory({ initial: BAND_BYTES / 2 ** 16 }).buffer);
    const file = await openFile(weights);
    const rounds: number[][] = [];
    for (let token = 0; token < 2 * TOKEN_COUNT; token++) {
      const times = [0, 0, 0];
      const readBefore = models[2].pool.stats().readBytes;
      for (let turn = 0; turn < 3; turn++) {
        const index = (token + turn) % 3;
        times[index] = await timed(async () => {
          if ((await streams[index].next()).done) throw new Error("The text ended early.");
        });
      }
      const readBytes = models[2].pool.stats().readBytes - readBefore;
      const bareMs = await timed(() => {
        for (let at = 0; at < readBytes; at += BAND_BYTES) {
          file.readSync!(band.subarray(0, readBytes - at), at);
        }
      });
      if (token >= WARM_UP_TOKENS) rounds.push([...times, bareMs, readBytes]);
    }
    await file.close();
    for (const { pool } of models) pool.dispose();
    const of = (pick: (round: number[]) => number) => median(rounds.map(pick));
    return {
      loadedMs: of(([loaded]) => loaded),
      smallMs: of(([, , small]) => small),
      readBytes: of((round) => round[4]),
      smallOverBare: of(([loaded, , small, bare]) => small / (loaded + bare)),
      roomyOverLoaded: of(([loaded, roomy]) => roomy / loaded),
    };
  }

  /** From before the load to the first token, with room for everything, over `loadSafetensors`'. */
  async function firstToken(): Promise<number> {
    const untilFirst = (way: Way) =>
      timed(async () => {
        const model = await load(way);
        await model.generate(TEXT, { maxTokens: 1 }).next();
        model.pool.dispose();
      });
    const ratios = [];
    for (let round = 0; round < FIRST_TOKEN_ROUNDS; round++) {
      const ways: Way[] = round % 2 ? ["loaded", ROOMY_MIB] : [ROOMY_MIB, "loaded"];
      const ms = new Map<Way, number>();
      for (const way of ways) ms.set(way, await untilFirst(way));
      ratios.push(ms.get(ROOMY_MIB)! / ms.get("loaded")!);
    }
    return median(ratios);
  }

  return { run, race, firstToken };
}

export type Steps = Awaited<ReturnType<typeof prepare>>;
export type Call = [step: "prepare", place: Place] | [step: keyof Steps, argument?: Way];

let steps: Steps;

/** What the host's messages lead to. */
export async function answer(call: Call): Promise<{ value?: unknown; error?: string }> {
  try {
    if (call[0] !== "prepare") return { value: await steps[call[0]](call[1] as number) };
    steps = await prepare(call[1]);
    return {};
  } catch (error) {
    return { error: String(error) };
  }
}
