import { spellingsOf } from "./spellings.ts";

/** What an agent is given in place of a secret, so that SDKs start. */
export const PLACEHOLDER = "postern-placeholder";

const HIDDEN = "[secret]";

/** A value that cannot be printed by accident. Search for `reveal` to find every use. */
export class Secret {
  /** When it is to be read again, in milliseconds since the epoch. */
  readonly expires: number | undefined;
  readonly #value: string;
  #spellings: readonly Buffer[] | undefined;

  constructor(value: string, expires?: number) {
    this.expires = expires;
    this.#value = value;
  }

  reveal(): string {
    return this.#value;
  }

  get byteLength(): number {
    return Buffer.byteLength(this.#value);
  }

  /** The ways in which an origin may echo it. */
  revealSpellings(): readonly Buffer[] {
    this.#spellings ??= spellingsOf(this.#value);
    return this.#spellings;
  }

  toString(): string {
    return HIDDEN;
  }

  toJSON(): string {
    return HIDDEN;
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return HIDDEN;
  }
}
