import { instantiate } from "tensorheap";
import { loadSafetensors } from "tensorheap/safetensors";

/** A module that imports two pages as env.m. */
const MODULE = [0, 97, 115, 109, 1, 0, 0, 0, 2, 10, 1, 3, 101, 110, 118, 1, 109, 2, 0, 2];
const URL_OF_SAMPLE = "tests/samples/dtypes.safetensors";

export default async function () {
  const { pool } = await instantiate(new Response(Uint8Array.from(MODULE)));
  const firstPtr = pool.root.malloc(1);
  const response = () => fetch(URL_OF_SAMPLE);
  const blob = await (await response()).blob();
  const index = new Response(JSON.stringify({ weight_map: { float32: "dtypes.safetensors" } }));
  Object.defineProperty(index, "url", {
    value: new URL("tests/samples/index.json", location).href,
  });
  const sources = [
    URL_OF_SAMPLE,
    new URL(URL_OF_SAMPLE, location),
    await response(),
    (await response()).body,
    blob,
    index,
  ];
  const loaded = [];
  for (const source of sources) {
    await pool.run(async (session) => {
      const tensors = await loadSafetensors(session, source);
      loaded.push([tensors.size, ...tensors.get("float32").data]);
    });
  }

  const refusals = [];
  for (const source of ["absent", "blank.html", new File([blob.slice(0, -1)], "cut")]) {
    refusals.push(await loadSafetensors(pool.root, source).catch(({ message }) => message));
  }

  const large = Uint32Array.from({ length: 2 ** 21 }, (_, index) => index);
  const tensor = pool.root.empty("uint32", [large.length]);
  const reading = tensor.readFrom(new Blob([large]));
  pool.root.malloc(2 ** 25);
  const isRead = (await reading).data.every((value, index) => value === index);
  return { firstPtr, loaded, refusals, isRead };
}
