// Squid doing the same job: intercept TLS, replace the header, verify the origin, log the request.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { HOST, interceptionCa, trusting } from "../lab.js";
import { accepts, findProgram, freePort, launch, waitFor } from "../processes.js";

const PACKAGE = "squid-openssl";
const HELPERS = ["/usr/lib/squid", "/usr/lib64/squid", "/usr/libexec/squid"];

const describe = () => execFileSync(findProgram("squid", PACKAGE), ["-v"], { encoding: "utf8" });

export function version() {
  const description = describe();
  if (!description.includes("--with-openssl")) throw new Error(`this Squid cannot intercept TLS: install ${PACKAGE}`);
  return /Version (\S+)/.exec(description)[1];
}

export async function start(lab) {
  const certgen = findProgram("security_file_certgen", PACKAGE, HELPERS);
  const ca = interceptionCa();
  const folder = lab.folder({ ...ca, "origin-ca.pem": lab.originCa, hosts: `127.0.0.1 ${HOST}\n` });
  const port = await freePort();
  const file = join(folder, "squid.conf");
  writeFileSync(file, configuration({ folder, port, certgen, authorization: lab.authorization }));
  execFileSync(certgen, ["-c", "-s", join(folder, "leaves"), "-M", "4MB"], { stdio: "pipe" });
  if (process.getuid() === 0) {
    execFileSync("chown", ["-R", /--with-default-user=([\w-]+)/.exec(describe())?.[1] ?? "nobody", folder]);
  }
  // The service name keeps its shared memory apart from any other Squid's.
  const child = launch(lab.proxyCore, findProgram("squid", PACKAGE), ["-N", "-n", `bench${port}`, "-f", file]);
  await waitFor(child, () => accepts(port));
  return { child, port, trust: trusting(ca["ca.pem"]) };
}

const configuration = ({ folder, port, certgen, authorization }) => `
http_port 127.0.0.1:${port} ssl-bump tls-cert=${folder}/ca.pem tls-key=${folder}/ca.key generate-host-certificates=on
sslcrtd_program ${certgen} -s ${folder}/leaves -M 4MB
sslcrtd_children 1
ssl_bump bump all
tls_outgoing_options cafile=${folder}/origin-ca.pem
acl origin dstdomain -n ${HOST}
http_access allow origin
http_access deny all
request_header_access Authorization deny all
request_header_add Authorization "${authorization}" origin
cache deny all
# Squid 5 drops an upload that fills this buffer (its bug 5405).
client_request_buffer_max_size 128 MB
access_log stdio:${folder}/access.log
cache_log ${folder}/cache.log
pid_filename none
netdb_filename none
hosts_file ${folder}/hosts
dns_nameservers 127.0.0.1
udp_incoming_address 127.0.0.1
pinger_enable off
visible_hostname localhost
shutdown_lifetime 0 seconds
`;
