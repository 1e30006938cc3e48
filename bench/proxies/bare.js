import { fileURLToPath } from "node:url";
import { HOST, trusting } from "../lab.js";
import { announcedPort, launch } from "../processes.js";

const RELAY = fileURLToPath(new URL("bare-relay.js", import.meta.url));

export async function start(lab, origin) {
  const { originTls, originCa, authorization } = lab;
  // It shows clients the origin's own certificate, which costs the same as a cached leaf.
  const settings = JSON.stringify({ host: HOST, port: origin.port, originTls, originCa, authorization });
  const child = launch(lab.proxyCore, lab.node, [RELAY], { RELAY_SETTINGS: settings });
  return { child, port: await announcedPort(child), trust: trusting(originCa) };
}
