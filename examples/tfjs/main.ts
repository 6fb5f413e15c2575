// Doubles the size of a PNG: npm start -- [--mib 256] [INPUT.png [OUTPUT.png]]
import { writeFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import { PNG } from "pngjs";
import { readImage, SAMPLE } from "./esrgan.js";
import { createUpscaler } from "./upscaler.js";

try {
  const { values, positionals } = parseArgs({
    options: { mib: { type: "string", default: "256" } },
    allowPositionals: true,
  });
  const [input = SAMPLE, output] = positionals;
  const image = await readImage(input);
  const { pool, upscale } = await createUpscaler(Number(values.mib) * 2 ** 20);
  console.log(`With the weights: ${pool}`);

  const rgb = await upscale(async () => image);
  const png = new PNG({ width: 2 * image.width, height: 2 * image.height });
  for (let index = 0; index < png.data.length; index++) {
    png.data[index] = index % 4 === 3 ? 255 : Math.round(rgb[index - (index >> 2)]);
  }
  console.log(`After ${png.width} by ${png.height} pixels: ${pool}`);
  if (output) await writeFile(output, PNG.sync.write(png));
} catch (error) {
  console.error(String(error));
  process.exitCode = 1;
}
