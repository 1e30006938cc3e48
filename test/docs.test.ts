import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { parseRules } from "../src/rules/load.ts";

const pagesIn = (folder) => readdirSync(folder).flatMap((name) => (name.endsWith(".md") ? [join(folder, name)] : []));
const pages = [".", "docs", "certs"].flatMap(pagesIn);
const read = (page) => readFileSync(page, "utf8");
const prose = (page) => read(page).replace(/```.*?```/gs, "");

/** The anchors that GitHub gives a page's headings. */
const anchors = (page) =>
  [...prose(page).matchAll(/^#+ (.+)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const links = (page) =>
  [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, path, anchor]) => ({
    page,
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));

it("accepts every rules file in the docs", () => {
  const blocks = pages.flatMap((page) =>
    [...read(page).matchAll(/```yaml\n(version: 1.*?)```/gs)].map(([, text]) => [text, page]),
  );
  expect(blocks.length).toBeGreaterThan(0);
  for (const [text, page] of blocks) expect(() => parseRules(text, page)).not.toThrow();
});

it("links only to files and headings that exist", () => {
  const all = pages.flatMap(links);
  expect(all.some(({ anchor }) => anchor)).toBe(true);
  expect(all.filter(({ file, anchor }) => !existsSync(file) || (anchor && !anchors(file).includes(anchor)))).toEqual(
    [],
  );
});

it("links to every page from the README", () => {
  expect(links("README.md").map(({ file }) => file)).toEqual(expect.arrayContaining(pagesIn("docs")));
});
