import { MAX_TOKENS, type MiniLM } from "../../examples/minilm/minilm.js";
import { formatCount } from "../shared/format.js";

/** The id of `[UNK]`, which stands for any word that the vocabulary cannot spell. */
const UNKNOWN_TOKEN = 100;
const LATIN_OR_DIGIT = /[\p{Script=Latin}\d]/gu;
const OTHER_LETTER = /(?![\p{Script=Latin}\p{Script=Common}])\p{Letter}/gu;

export interface Reading {
  /** If not, the model would give it much the same vector as any other such text. */
  readable: boolean;
  caveat: string | undefined;
}

/**
 * How much of a text the model can read. It spells some other scripts letter by letter, with no
 * unknown token, but has learned nothing of them.
 */
export function readingOf(model: MiniLM, text: string): Reading {
  const tokens = model.tokenize(text, Infinity);
  const words = tokens.slice(1, -1);
  const [knownCount, otherCount] = [LATIN_OR_DIGIT, OTHER_LETTER].map(
    (kind) => text.match(kind)?.length ?? 0,
  );
  if (knownCount <= otherCount || words.every((token) => token === UNKNOWN_TOKEN)) {
    return { readable: false, caveat: "Not read: the model knows only English words" };
  }
  const caveats = [
    tokens.length > MAX_TOKENS &&
      `Cut: only the first ${MAX_TOKENS} of its ${formatCount(tokens.length)} tokens were read`,
    (words.includes(UNKNOWN_TOKEN) || otherCount > 0) &&
      "Partly read: the model does not know some of its words or symbols",
  ];
  return { readable: true, caveat: caveats.filter(Boolean).join(". ") || undefined };
}
