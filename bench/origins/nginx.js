// The origin for everything that is a file.
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { streamClient } from "../load/streams.js";
import { directRoute } from "../load/tunnel.js";
import { accepts, findProgram, freePort, launch, stop, waitFor } from "../processes.js";

export const SMALL = { path: "/small", bytes: 1024 };
/** Redirects to `SMALL`. */
export const MOVED = "/moved";

/** Serves `SMALL` and `files`. It offers h2 only when asked to. */
export async function nginx(lab, { files = {}, h2 = false } = {}) {
  const program = findProgram("nginx", "nginx-light");
  const folder = lab.folder({ small: randomBytes(SMALL.bytes), ...files });
  const keys = lab.folder({ "key.pem": lab.originTls.key, "cert.pem": lab.originTls.cert });
  const port = await freePort();
  const file = join(keys, "nginx.conf");
  writeFileSync(file, configuration({ folder, keys, port, h2, authorization: lab.authorization }));
  const child = launch(lab.loadCore, program, ["-p", keys, "-c", file]);
  await waitFor(child, () => accepts(port));
  const origin = { port, close: () => stop(child) };
  await checkRefusal(lab, origin).catch((error) => origin.close().then(() => Promise.reject(error)));
  return origin;
}

/** A 200 shows that the proxy did its job only if the origin refuses what the load sends. */
async function checkRefusal(lab, origin) {
  const client = await streamClient(directRoute(lab, origin));
  const { statusCode } = await client.send({ path: SMALL.path }).finally(client.close);
  if (statusCode !== 401) throw new Error(`nginx answered ${statusCode} to a request without the secret`);
}

const configuration = ({ folder, keys, port, h2, authorization }) => `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events { worker_connections 4096; }
http {
  access_log off;
  ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${keys};`).join(" ")}
  default_type application/octet-stream;
  keepalive_requests 1000000000;
  keepalive_timeout 300s;
  open_file_cache max=16;
  server {
    listen 127.0.0.1:${port} ssl ${h2 ? "http2" : ""};
    ssl_protocols TLSv1.3;
    ssl_certificate ${keys}/cert.pem;
    ssl_certificate_key ${keys}/key.pem;
    root ${folder};
    gzip_static on;
    if ($http_authorization != "${authorization}") { return 401; }
    absolute_redirect off;
    location = ${MOVED} { return 302 ${SMALL.path}; }
  }
}
`;
