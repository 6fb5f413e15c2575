export type Rgb = readonly [red: number, green: number, blue: number];

/** Mid tones, which stand out from both themes. Red is left to the high-water mark. */
const SESSION_COLOURS: readonly Rgb[] = [
  [240, 152, 55],
  [42, 178, 160],
  [152, 122, 230],
  [128, 188, 72],
  [72, 172, 232],
  [226, 192, 62],
  [218, 118, 200],
];
/** Session 0 mostly holds weights, which fill the picture, so its colour is a quiet one. */
const ROOT_COLOUR: Rgb = [108, 134, 186];
const UNOWNED_COLOUR: Rgb = [150, 150, 150];

export function sessionColour(session: number | undefined): Rgb {
  if (session === undefined) return UNOWNED_COLOUR;
  return session === 0 ? ROOT_COLOUR : SESSION_COLOURS[(session - 1) % SESSION_COLOURS.length]!;
}

export function cssColour(colour: Rgb): string {
  return `rgb(${colour.join(" ")})`;
}
