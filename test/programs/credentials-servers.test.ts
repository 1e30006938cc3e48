import { hash } from "node:crypto";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { logWithout, PASSWORD, startServer } from "../support/credentials.ts";
import { certificateFor, run, startProxy, tempFolder, until, writeFiles } from "../support/index.ts";

const as = (proxy, name, url) => proxy.request(url, { headers: { "postern-credential": name } });

it("answers Apache's Digest challenges for two records at once, each in its own realm", async () => {
  const names = ["alpha", "beta"];
  const { key, cert } = certificateFor("apache.test");
  const users = names.map((name) => `${name}:${name}s:${hash("md5", `${name}:${name}s:${name}-${PASSWORD}`)}\n`);
  const folder = tempFolder({ key, cert, users: users.join(""), alpha: "alpha", beta: "beta", log: "" });
  // Started as root, Apache serves as nobody.
  for (const name of ["", "users", ...names]) chmodSync(join(folder, name), 0o755);
  const modules = ["mpm_event", "ssl", "auth_digest", "authn_core", "authn_file", "authz_core", "authz_user"];
  const realm = (name) => `<Location /${name}>
    AuthType Digest\n AuthName ${name}s\n AuthUserFile users\n Require valid-user\n</Location>`;
  const apache = await startServer("apache2", "apache.test", (port) => {
    const config = `${modules.map((name) => `LoadModule ${name}_module /usr/lib/apache2/modules/mod_${name}.so`).join("\n")}
      ServerName apache.test\n Listen 127.0.0.1:${port}\n User nobody\n Group nogroup
      DefaultRuntimeDir .\n PidFile pid\n ErrorLog errors\n CustomLog log "%U %u %>s"\n DocumentRoot ${folder}
      SSLEngine on\n SSLCertificateFile cert\n SSLCertificateKeyFile key\n ${names.map(realm).join("\n")}\n`;
    writeFiles(folder, { config });
    return ["-X", "-d", folder, "-f", "config"];
  });
  const record = (name) => [name, { type: "digest", username: name, secret: { env: name } }];
  const proxy = await startProxy({
    rules: { credentials: Object.fromEntries(names.map(record)), rules: [apache.rule({ credential: names })] },
    env: Object.fromEntries(names.map((name) => [name, `${name}-${PASSWORD}`])),
  });
  const each = (list) =>
    Promise.all(list.map(async (name) => (await as(proxy, name, `${apache.url}/${name}?a=b`)).text));

  expect(await each(names)).toEqual(names);
  expect(await each([...names, ...names])).toEqual([...names, ...names]);
  expect((await as(proxy, "alpha", `${apache.url}/beta`)).status).toBe(401);

  const lines = () => readFileSync(join(folder, "log"), "utf8").trim().split("\n");
  await until(() => lines().length >= 10);
  const own = names.flatMap((name) => [`/${name} - 401`, ...Array(3).fill(`/${name} ${name} 200`)]);
  expect(lines().sort()).toEqual([...own, "/beta alpha 401", "/beta alpha 401"].sort());
  await logWithout(proxy, PASSWORD);
});

it("shows nginx each record's certificate, on connections and TLS sessions that no other record uses", async () => {
  const names = ["alpha", "beta"];
  const folder = tempFolder(certificateFor("nginx.test"));
  for (const name of names) {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}`;
    await run("openssl", `${request} -keyout ${name}.key -out ${name}.pem`.split(" "), { cwd: folder });
  }
  const nginx = await startServer("nginx", "nginx.test", (port) => {
    const answer = 'return 200 "$ssl_client_s_dn $connection $ssl_session_reused";';
    const config = `daemon off; master_process off; pid pid; error_log stderr; events {}
      http { access_log off;
        ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${folder};`).join(" ")}
        server { listen 127.0.0.1:${port} ssl; ssl_protocols TLSv1.2 TLSv1.3; ssl_session_cache shared:all:1m;
          ssl_certificate cert; ssl_certificate_key key; ssl_verify_client on; ssl_client_certificate clients;
          location / { ${answer} }
          location /last { keepalive_timeout 0; ${answer} } } }`;
    writeFiles(folder, { config, clients: names.map((name) => readFileSync(join(folder, `${name}.pem`))).join("") });
    return ["-p", folder, "-c", join(folder, "config")];
  });
  const pair = (cert, key) => ({
    type: "none",
    clientCert: { cert: join(folder, `${cert}.pem`), key: { file: join(folder, `${key}.key`) } },
  });
  const credentials = {
    alpha: pair("alpha", "alpha"),
    beta: pair("beta", "beta"),
    mixed: pair("alpha", "beta"),
    bare: { type: "none" },
  };
  const proxy = await startProxy({
    rules: { credentials, rules: [nginx.rule({ credential: Object.keys(credentials) })] },
  });

  // `/last` closes the connection, so the next request could resume a session, and with it that session's identity.
  const owners = new Map();
  for (const path of ["/", "/last", "/last", "/", "/"]) {
    for (const name of names) {
      const [subject, connection, resumed] = (await as(proxy, name, nginx.url + path)).text.split(" ");
      expect(subject).toBe(`CN=${name}`);
      if (![...owners.values()].includes(name)) expect(resumed).toBe(".");
      expect(owners.get(connection) ?? name).toBe(name);
      owners.set(connection, name);
    }
  }
  expect(owners.size).toBe(6);
  expect((await as(proxy, "bare", nginx.url)).text).toContain("No required SSL certificate");
  expect((await as(proxy, "mixed", nginx.url)).code).toBe("credential_unavailable");
});
