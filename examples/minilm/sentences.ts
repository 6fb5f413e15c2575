export const QUERY = "Why does my web app run out of memory?";

/** Lengths vary on purpose: each new length is a new set of tensor sizes. */
export const SENTENCES = [
  "The cat slept all afternoon.",
  "WebAssembly memory can grow, but it never shrinks.",
  "Bake the loaf for forty minutes, until the crust sounds hollow.",
  "Trains to the coast leave every hour.",
  "A browser tab crashes when a page keeps allocating buffers and never frees them.",
  "The violinist tuned her instrument while the audience found their seats and the lights dimmed.",
  "Tomatoes need six hours of sun a day, deep watering, and a stake to lean on once they fruit.",
  "Central banks raise interest rates to slow inflation, which makes mortgages more expensive.",
  "A heap is fragmented when its free space is split into many small holes, so that a large " +
    "request fails although the holes together would be big enough for it.",
  "The hikers left before dawn, crossed two rivers, lost the path in the fog above the tree line, " +
    "and reached the hut just as the first snow of the year began to fall.",
  "Octopuses have three hearts and blue blood, can change colour in a fraction of a second, and " +
    "squeeze through any gap that is wider than their beak.",
  "To change a flat tyre, loosen the nuts before you lift the car, keep the jack on firm ground, " +
    "and tighten the nuts in a star pattern once the spare is on.",
  "Neural networks that run in the browser allocate a tensor for the result of every layer. When " +
    "each input has a different length, the freed tensors are the wrong size for the next " +
    "request, and the memory climbs until the program reaches its limit and stops with an error.",
  "The old library had been a grain store, a barracks and a dance hall before the town bought it. " +
    "Its reading room still has the sprung floor, and on quiet afternoons the boards carry every " +
    "footstep from the front desk to the map cases at the far end.",
  "Sourdough starts with nothing but flour and water. Wild yeasts and bacteria settle in the " +
    "mixture over a week of daily feeding, and once it doubles in a few hours it can raise a loaf.",
  "The final went to extra time after a late equaliser, and then to penalties. The goalkeeper, " +
    "who had been on the bench all season, saved two of them and scored the last one herself.",
];

const BATCH_SIZE = 4;

/** The query alone, and then the sentences in batches. */
export function requestsFor(query: string, sentences: string[]): string[][] {
  const requests = [[query]];
  for (let i = 0; i < sentences.length; i += BATCH_SIZE) {
    requests.push(sentences.slice(i, i + BATCH_SIZE));
  }
  return requests;
}
