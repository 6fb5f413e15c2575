/** A member that gives no byte before its digest has been checked, where the caller gave one. */
import { invalid } from "../base/errors.js";
import { fileFeed } from "./feeds.js";
import type { OpenFile } from "./file.js";
import { mismatchOf, type Expected } from "./integrity.js";
import type { Member } from "./member.js";
import type { FileSettings } from "./settings.js";
import { readFailed, Source } from "./source.js";
import { describe } from "../base/text.js";

interface Check {
  readonly settings: FileSettings;
  /** Its name in the model's folder, if it has one. */
  readonly name: string | undefined;
  readonly isMain: boolean;
  inTurn<T>(job: () => Promise<T>): Promise<T>;
  onMismatch(): void;
  /** The loader has asked for the file, which is then its to close. */
  onOpen(): void;
}

function expectedOf({ settings: { integrity }, name, isMain }: Check): Expected | undefined {
  if (!(integrity instanceof Map)) {
    if (isMain || !integrity) return integrity;
    throw invalid(
      `integrity has one digest, and the model also has the file ${describe(name)}. Give an object with the digest of each file, by name`,
    );
  }
  const expected = integrity.get(name?.replace(/^(\.\/)+/, "") ?? "");
  if (expected) return expected;
  // Otherwise a misspelt name would silently leave a file unchecked.
  const which = name === undefined ? "a source that has no name" : describe(name);
  throw invalid(`integrity has no digest for ${which}`);
}

export function checked(member: Member, check: Check): Member {
  const { inTurn, onOpen, settings } = check;
  const expected = expectedOf(check);
  if (!expected) {
    return {
      stream: (maySkip) => inTurn(() => member.stream(maySkip)),
      peek: (maySkip) => inTurn(() => member.peek(maySkip)),
      open: (ranges) => inTurn(() => member.open(ranges)).finally(onOpen),
    };
  }
  let verified: Promise<OpenFile> | undefined;
  const verify = async (): Promise<OpenFile> => {
    const file = await member.open();
    const mismatch = await mismatchOf(file, expected, settings.signal);
    if (mismatch === undefined) return file;
    check.onMismatch();
    throw readFailed(file.name, mismatch);
  };
  const whole = () => (verified ??= inTurn(verify));
  const read = async () => {
    const file = await whole();
    return new Source(file.name, fileFeed(file), settings.signal);
  };
  return { stream: read, peek: read, open: () => whole().finally(onOpen) };
}
