// mitmproxy doing the same job: intercept TLS, replace the header, verify the origin, log the request.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { HOST, trusting } from "../lab.js";
import { accepts, findProgram, freePort, launch, waitFor } from "../processes.js";

const mitmdump = () => findProgram("mitmdump", "mitmproxy");

export function version() {
  return /Mitmproxy: (\S+)/.exec(execFileSync(mitmdump(), ["--version"], { encoding: "utf8" }))[1];
}

export async function start(lab) {
  const ca = authority();
  const folder = lab.folder({
    "mitmproxy-ca.pem": ca,
    "origin-ca.pem": lab.originCa,
    "addon.py": addon(lab.authorization),
  });
  const port = await freePort();
  const settings = {
    confdir: folder,
    listen_host: "127.0.0.1",
    listen_port: port,
    scripts: join(folder, "addon.py"),
    ssl_verify_upstream_trusted_ca: join(folder, "origin-ca.pem"),
    stream_large_bodies: "1m",
    // A line for each request, and none for each connection.
    flow_detail: 1,
    termlog_verbosity: "warn",
  };
  const args = Object.entries(settings).flatMap(([name, value]) => ["--set", `${name}=${value}`]);
  const child = launch(lab.proxyCore, mitmdump(), args);
  await waitFor(child, () => accepts(port));
  return { child, port, trust: trusting(ca) };
}

/** A P-256 key and its certificate. mitmproxy's leaves name their issuer by a SHA-1 key id, as OpenSSL makes them. */
function authority() {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"];
  const args = ["req", "-x509", "-subj", "/CN=bench", ...key];
  return execFileSync(findProgram("openssl", "openssl"), args, { encoding: "utf8", stdio: "pipe" });
}

const addon = (authorization) => `
import socket

# mitmproxy has no hosts file. Any other name is an error, so no lookup leaves the machine.
HOSTS = {"${HOST}": "127.0.0.1", "127.0.0.1": "127.0.0.1"}
resolve = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest, **named: resolve(HOSTS[host], *rest, **named)

def requestheaders(flow):
    flow.request.headers["Authorization"] = "${authorization}"
`;
