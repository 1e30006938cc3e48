import type { Body } from "../http/message.ts";
import { DerivedBody } from "../http/pieces.ts";
import type { Limits } from "../rules/types.ts";
import type { Budget } from "./budget.ts";
import { Digest } from "./digest.ts";

/** A request's body on its way through: counted, hashed, and kept while it is small enough to be sent again. */
export class Upload {
  size = 0;
  /** May refuse a piece, after it has come and before it can be sent. */
  beforeEachPiece: (() => Promise<void>) | undefined;
  readonly #source: Body;
  readonly #agent: string;
  readonly #limits: Limits;
  readonly #budget: Budget;
  readonly #digest = new Digest();
  /** Every piece so far, until one has to be dropped. After that, only those that are yet to be sent. */
  #pieces: Buffer[] = [];
  #keptBytes = 0;
  #mostKept: number;
  #copy: ((piece: Buffer) => void) | undefined;
  #keeping: boolean;
  #dropped = false;
  #fetching: Promise<boolean> | undefined;
  #reader: Body | undefined;

  constructor(source: Body, keep: boolean, agent: string, limits: Limits, budget: Budget) {
    this.#source = source;
    this.#keeping = keep;
    this.#agent = agent;
    this.#limits = limits;
    this.#mostKept = limits.keptBody;
    this.#budget = budget;
  }

  /** Whether the agent has sent all of it. */
  get complete(): boolean {
    return this.#source.finished;
  }

  get canRestart(): boolean {
    return !this.#dropped;
  }

  /** Reads from the first byte. An earlier reader is given nothing more. Trailers, which may hold a key, are left. */
  open(): Body {
    let next = 0;
    const read = async (): Promise<Buffer | undefined> => {
      // Only now is the last piece known to be on its way. Until then it can still go by another connection.
      if (this.#reader === reader && !this.#keeping && next > 0 && next === this.#pieces.length) {
        this.release();
        next = 0;
      }
      const more = next < this.#pieces.length || (await this.#fetch());
      if (this.#reader !== reader) throw new Error("the body is being sent elsewhere");
      return more ? this.#pieces[next++] : undefined;
    };
    const reader = new DerivedBody(read, () => next === this.#pieces.length && this.complete && !this.#fetching);
    this.#reader = reader;
    return reader;
  }

  /** Takes in the rest, and says whether all of it could be kept. */
  async keepWhole(): Promise<boolean> {
    this.#reader = undefined;
    while (this.#keeping && (await this.#fetch()));
    return this.#keeping;
  }

  /** All of it, if it could be kept. `limit` lets a body that is not yet read be larger than usual. */
  async whole(limit?: number): Promise<Buffer | undefined> {
    if (limit !== undefined && this.size === 0) [this.#keeping, this.#mostKept] = [true, limit];
    if (!(await this.keepWhole())) return undefined;
    const whole = this.#pieces.length === 1 ? (this.#pieces[0] as Buffer) : Buffer.concat(this.#pieces);
    if (whole.length > 0) this.#pieces = [whole];
    return whole;
  }

  /** Shows `copy` what is held, and each further piece. */
  copyTo(copy: (piece: Buffer) => void): void {
    for (const piece of this.#pieces) copy(piece);
    this.#copy = copy;
  }

  sha256(): string {
    return this.#digest.hex();
  }

  release(): void {
    this.#budget.giveBack(this.#agent, this.#keptBytes);
    this.#keptBytes = 0;
    this.#pieces = [];
    this.#keeping = false;
    this.#dropped = true;
  }

  /** A reader that was replaced may have left a read under way, whose piece the next must not miss. */
  #fetch(): Promise<boolean> {
    this.#fetching ??= this.#source.read().then(async (piece) => {
      if (this.beforeEachPiece) await this.beforeEachPiece();
      this.#fetching = undefined;
      if (!piece) return false;
      this.size += piece.length;
      this.#digest.add(piece);
      this.#copy?.(piece);
      this.#pieces.push(piece);
      this.#keeping &&= this.size <= this.#mostKept && this.#budget.take(this.#agent, piece.length, this.#limits);
      if (this.#keeping) this.#keptBytes += piece.length;
      return true;
    });
    return this.#fetching;
  }
}
