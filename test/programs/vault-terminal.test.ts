import { join } from "node:path";
import { expect, it } from "vitest";
import { openVault } from "../../src/state/vault.ts";
import { cleanUp, MAIN, run, tempFolder, until } from "../support/index.ts";

/** Pastes `text` at the prompt of `secret set`, in a shell. Gives the screen once the shell has read all its input. */
async function pasteAtPrompt(text) {
  const home = tempFolder({ pasted: text });
  const env = { HOME: home, POSTERN_STATE: join(home, "state") };
  const tmux = async (...words) => (await run("tmux", ["-S", join(home, "tmux"), ...words], { env })).stdout;
  const screen = () => tmux("capture-pane", "-p", "-J", "-S", "-");
  const shows = (pattern) => until(async () => pattern.test(await screen()));
  await tmux("new-session", "-d", "HISTFILE= bash --norc");
  cleanUp(() => tmux("kill-server"));
  await tmux("send-keys", `${process.execPath} ${MAIN} secret set key; echo status $?`, "Enter");
  await shows(/Value of key/);
  await tmux("load-buffer", join(home, "pasted"), ";", "paste-buffer");
  await shows(/status \d/);
  await tmux("send-keys", "echo done $?", "Enter");
  await shows(/done \d/);
  return { screen: await screen(), vault: openVault(env.POSTERN_STATE) };
}

it("stores a line pasted at the prompt, and never shows it", async () => {
  const { screen, vault } = await pasteAtPrompt("typed-secret-5d1e\r\n");
  expect((await vault.get("key")).reveal()).toBe("typed-secret-5d1e");
  expect(screen).not.toContain("typed-secret");
});

it("stores no part of a key pasted as several lines, and leaves none to the shell", async () => {
  const { screen, vault } = await pasteAtPrompt(`-----BEGIN KEY-----\n${"pasted-key-line\n".repeat(600)}`);
  expect(vault.names()).toEqual([]);
  expect(screen).toMatch(/takes one line.*\nstatus 2/s);
  expect(screen).not.toContain("pasted-key");
});
