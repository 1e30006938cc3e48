/**
 * A set for members that come and go with every request. V8 keeps each table that a `Set` has outgrown linked to the
 * next, which carries whole requests into the old generation and costs full collections.
 */
export class Roster<Member> {
  readonly #members: (Member | undefined)[] = [];
  readonly #free: number[] = [];

  get size(): number {
    return this.#members.length - this.#free.length;
  }

  /** Gives the place to `remove` it from, once. */
  add(member: Member): number {
    const place = this.#free.pop() ?? this.#members.length;
    this.#members[place] = member;
    return place;
  }

  remove(place: number): void {
    this.#members[place] = undefined;
    this.#free.push(place);
  }

  *[Symbol.iterator](): Generator<Member> {
    for (const member of this.#members) if (member !== undefined) yield member;
  }
}
