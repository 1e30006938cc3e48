import { resolve } from "node:path";
import { afterEach, expect, it, vi } from "vitest";
import { rulesFile, stateFolder } from "../../src/cli/locations.ts";

afterEach(() => vi.unstubAllEnvs());

it.each([
  [rulesFile, "rules", "POSTERN_RULES", "XDG_CONFIG_HOME", "/home/a/.config", "postern/rules.yaml"],
  [stateFolder, "state", "POSTERN_STATE", "XDG_STATE_HOME", "/home/a/.local/state", "postern"],
])(
  "takes the flag, then the variable, then XDG, and never the working folder (%#)",
  (find, flag, own, xdg, base, name) => {
    vi.stubEnv("HOME", "/home/a").stubEnv(own, "/own").stubEnv(xdg, "/xdg");
    expect(find({ [flag]: "given" })).toEqual({ path: resolve("given"), from: `--${flag}` });
    expect(() => find({ [flag]: "" })).toThrow(/is empty/);
    expect(find({})).toEqual({ path: "/own", from: own });
    vi.stubEnv(own, "");
    expect(find({})).toEqual({ path: `/xdg/${name}`, from: xdg });
    vi.stubEnv(xdg, "relative");
    expect(find({})).toEqual({ path: `${base}/${name}`, from: "default" });
    vi.stubEnv("HOME", "relative");
    expect(() => find({})).toThrow(/HOME/);
  },
);
