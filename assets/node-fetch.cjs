// Sends Node's `fetch` through the proxy in HTTP_PROXY and HTTPS_PROXY, on versions that cannot do so themselves.
// `postern env` has NODE_OPTIONS load this into every Node process, so it does nothing until the first `fetch`.

// Where Node's `fetch` and every copy of undici keep the default dispatcher.
const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

function connect({ protocol, hostname, port, servername }, done) {
  const secure = protocol === "https:";
  const proxy = new URL(secure ? process.env.HTTPS_PROXY : process.env.HTTP_PROXY);
  const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString("base64");
  const target = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port || (secure ? 443 : 80)}`;
  const headers = { host: target, "proxy-authorization": `Basic ${login}` };
  require("node:http")
    .request(proxy.origin, { method: "CONNECT", path: target, headers, agent: false })
    .on("error", done)
    .on("connect", ({ statusCode }, socket) => {
      if (statusCode !== 200) {
        socket.destroy();
        return done(new Error(`the proxy answered CONNECT with ${statusCode}`));
      }
      if (!secure) return done(null, socket);
      const tunnel = require("node:tls").connect({ socket, host: hostname, servername: servername || undefined });
      tunnel.once("error", done).once("secureConnect", () => done(null, tunnel.off("error", done)));
    })
    .end();
}

function useProxy() {
  // Node creates the default dispatcher when one of `fetch`'s classes is first used.
  new Headers();
  const Dispatcher = globalThis[DISPATCHER].constructor;
  // Any other kind, such as a mock or a proxy agent, is the program's own choice.
  if (Dispatcher.name === "Agent") globalThis[DISPATCHER] = new Dispatcher({ connect });
}

const builtIn = process.allowedNodeEnvironmentFlags.has("--use-env-proxy");
if (globalThis.fetch && !builtIn && process.env.HTTP_PROXY && process.env.HTTPS_PROXY) {
  const direct = globalThis.fetch;
  let ready = false;
  globalThis.fetch = function fetch(input, init = undefined) {
    if (!ready) useProxy();
    ready = true;
    return direct(input, init);
  };
}
