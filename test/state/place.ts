import { createInterface } from "node:readline";
import { Secret } from "../../src/secrets/secret.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { openSharedState } from "../../src/state/open.ts";
import { cleanUp, launch, tempFolder } from "../support/scratch.ts";

const DIST = new URL("../../dist/", import.meta.url).href;

/** One shared state, to open in this process or in others. */
export function placeFor(url = undefined, folder = openStateFolder(tempFolder())) {
  const errors = [];
  return {
    folder,
    errors,
    async open() {
      const onError = (error) => errors.push(error);
      const state = await openSharedState({ folder, url: url && new Secret(url), onError });
      cleanUp(() => state.close());
      return state;
    },
    /** Runs `code` in a process that has `state` and `load(module)`. What it prints gathers in `child.lines`. */
    spawn(code) {
      const script = `
        const load = (name) => import(${JSON.stringify(DIST)} + name + ".js");
        const { Secret } = await load("secrets/secret");
        const state = await (await load("state/open")).openSharedState({
          folder: ${JSON.stringify(folder)}, url: process.env.URL && new Secret(process.env.URL), onError: console.error });
        const forever = () => new Promise(() => setInterval(() => {}, 1000));
        ${code};
        await state.close();`;
      const child = launch(process.execPath, ["--input-type=module", "-e", script], { env: url ? { URL: url } : {} });
      child.lines = [];
      child.stderr.pipe(process.stderr);
      createInterface(child.stdout).on("line", (line) => child.lines.push(line));
      child.done = new Promise((resolve) => child.on("close", resolve));
      return child;
    },
  };
}

export async function read(state, table, key) {
  await state.current();
  return state.get(table, key);
}
