/** Text to and from bytes, with the language alone: an AudioWorklet has no more. */

/** None needs an escape in a string, a template or a `<script>`, and none can start a comment. */
const DIGITS =
  "()*+,-.0123456789:;=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[]^_abcdefghijklmnopqrstuvwxyz{|}~";
/** A number below this is one digit. The rest of the digits start a pair. */
const SINGLES = 80;

/**
 * An inlined module's text: the 256 values of a byte, the commonest first, and then each byte's
 * place among them. Base64 would gzip to a third more, since it spells a run of bytes in three ways.
 */
export function toText(bytes: Uint8Array): string {
  const counts = new Array<number>(256).fill(0);
  for (const byte of bytes) counts[byte]! += 1;
  const values = [...counts.keys()].sort((a, b) => counts[b]! - counts[a]!);
  const spell = (number: number, rest = number - SINGLES): string =>
    rest < 0
      ? DIGITS.charAt(number)
      : DIGITS.charAt(SINGLES + rest / DIGITS.length) + DIGITS.charAt(rest % DIGITS.length);
  const numbers = [...values, ...bytes.map((byte) => values.indexOf(byte))];
  return numbers.map((number) => spell(number)).join("");
}

export function fromText(text: string): Uint8Array {
  const digits = new Uint8Array(128);
  for (let digit = 0; digit < DIGITS.length; digit++) digits[DIGITS.charCodeAt(digit)] = digit;
  const bytes = new Uint8Array(text.length);
  let count = 0;
  for (let at = 0; at < text.length; count++) {
    let number = digits[text.charCodeAt(at++)]!;
    if (number >= SINGLES) {
      number = SINGLES + (number - SINGLES) * DIGITS.length + digits[text.charCodeAt(at++)]!;
    }
    bytes[count] = count < 256 ? number : bytes[number]!;
  }
  return bytes.subarray(256, count);
}

/** The glue's `TextDecoder`. The module passes only names and messages of its own, all ASCII. */
export class AsciiDecoder {
  decode(bytes: Iterable<number> = []): string {
    return String.fromCharCode(...bytes);
  }
}
