import fc from "fast-check";
import { expect, it } from "vitest";
import { parseTime } from "../../src/audit/time.ts";
import { formatTime } from "../../src/cli/terminal.ts";

const local = (...parts) => new Date(2026, 2, ...parts).getTime();
const NOW = local(10, 12);

it.each([
  ["2h", NOW - 7_200_000],
  [" 90 Minutes ago", NOW - 5_400_000],
  ["Yesterday", local(9)],
  ["yesterday 9:30", local(9, 9, 30)],
  ["09:30:05", local(10, 9, 30, 5)],
  ["2026/3/4", local(4)],
  ["2026-03-04 05:06", local(4, 5, 6)],
  ["2026-03-04T05:06:07.089Z", Date.UTC(2026, 2, 4, 5, 6, 7, 89)],
  ["2026-03-04T05:06-0130", Date.UTC(2026, 2, 4, 6, 36)],
])("reads %s", (text, time) => {
  expect(parseTime(text, "start", NOW)).toBe(time);
});

it("includes the whole of a day that ends a range", () => {
  expect(parseTime("2026-03-04", "end")).toBe(local(5));
});

it.each(["", "5", "2026-02-30", "2026-13-01", "25:00", "soon"])("refuses %j", (text) => {
  expect(() => parseTime(text, "start")).toThrow("Give an age");
});

it("does not guess which of two numbers is the month", () => {
  expect(() => parseTime("03/04/2026", "start")).toThrow("ambiguous");
});

it("reads back the times that it prints", () => {
  const property = fc.property(fc.integer({ min: 1e9, max: 4e9 }), (seconds) => {
    const time = seconds * 1000;
    expect(parseTime(new Date(time).toISOString(), "end")).toBe(time);
    expect(formatTime(parseTime(formatTime(time), "end"))).toBe(formatTime(time));
  });
  fc.assert(property, { seed: 3 });
});
