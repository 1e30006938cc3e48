import { hash } from "node:crypto";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { challengesIn } from "../../src/credentials/schemes/challenges.ts";
import { PASSWORD, proxyWith } from "../support/credentials.ts";
import { startOrigin, until } from "../support/index.ts";

const RECORD = { type: "digest", username: "ada" };
const fieldsOf = (text = "") =>
  Object.fromEntries([...text.matchAll(/([\w*]+)=(?:"([^"]*)"|([^,]*))/g)].map(([, name, a, b]) => [name, a ?? b]));

function verifies({ headers, method, url, body }, algorithm, realm = "r", user = "ada") {
  const { nonce, nc, cnonce, qop, response, algorithm: named } = fieldsOf(headers.authorization);
  const h = (text) => hash(algorithm, text);
  const login = h(`${user}:${realm}:${PASSWORD}`);
  const key = named?.endsWith("-sess") ? h(`${login}:${nonce}:${cnonce}`) : login;
  const subject = h(`${method}:${url}${qop === "auth-int" ? `:${h(body)}` : ""}`);
  return response === h(`${key}:${nonce}:${nc}:${cnonce}:${qop}:${subject}`);
}

describe("challenges", () => {
  it("are read back whatever their quoted values hold", () => {
    const word = fc.stringMatching(/^[a-z]{1,8}$/);
    const challenge = fc.tuple(word, fc.uniqueArray(fc.tuple(word, fc.string()), { selector: ([name]) => name }));
    const write = ([scheme, pairs]) =>
      `${scheme} ${pairs.map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ")}`;
    const readBack = (written) => {
      const read = challengesIn(["WWW-Authenticate", written.map(write).join(", ")]);
      expect(read.map(({ scheme, parameters }) => [scheme, [...parameters]])).toEqual(written);
    };
    fc.assert(fc.property(fc.array(challenge), readBack), { seed: 1 });
  });
});

describe("a digest record", () => {
  it("answers the strongest challenge in every form, and later requests ask no more", async () => {
    const forms = [
      ["md5", 'qop="auth"'],
      ["sha256", 'qop=auth, algorithm=MD5, Basic realm="r", Digest realm="r", nonce="n", qop=auth, algorithm=SHA-256'],
      ["sha512-256", 'qop="auth-int", algorithm=SHA-512-256-sess, userhash=true, opaque="o"'],
    ];
    const origins = [];
    for (const [algorithm, rest] of forms) {
      const challenge = { "www-authenticate": `Digest realm="r", nonce="n", ${rest}` };
      const serve = (_req, res, seen) =>
        res.writeHead(verifies(seen, algorithm, "r", "Jäson") ? 200 : 401, challenge).end();
      origins.push(await startOrigin(serve));
    }
    const proxy = await proxyWith({ ...RECORD, username: "Jäson" }, origins);
    for (const origin of origins) {
      for (const path of ["/a?b=c", "/d"]) {
        expect((await proxy.request(origin.url + path, { method: "POST", body: "text" })).status).toBe(200);
      }
      const counts = origin.requests.map(({ headers, body }) => [fieldsOf(headers.authorization).nc, body]);
      expect(counts).toEqual([undefined, "00000001", "00000002"].map((count) => [count, "text"]));
    }
    const [first, , last] = origins.map(({ requests }) => fieldsOf(requests[1].headers.authorization));
    expect(first["username*"]).toBe("UTF-8''J%C3%A4son");
    expect(last).toMatchObject({ username: hash("sha512-256", "Jäson:r"), userhash: "true", opaque: "o" });
  });

  it("retries once, never answers Basic, and masks what would let an echo be cracked", async () => {
    const origin = await startOrigin((req, res) => {
      const challenge = req.url === "/basic" ? 'Basic realm="r"' : 'Digest realm="r", nonce="n", qop=auth';
      res.writeHead(401, { "www-authenticate": challenge }).end(req.headers.authorization);
    });
    const proxy = await proxyWith(RECORD, [origin]);
    const basic = await proxy.request(`${origin.url}/basic`, { headers: { authorization: "Basic b3du" } });
    expect([basic.status, basic.headers["www-authenticate"]]).toEqual([401, 'Basic realm="r"']);
    expect(origin.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);

    const { status, text } = await proxy.request(`${origin.url}/digest`);
    expect([status, origin.requests.length]).toEqual([401, 3]);
    expect(text).toContain("response=");
    expect(text).not.toContain(fieldsOf(origin.requests[2].headers.authorization).cnonce.slice(0, 20));
  });

  it("gives each retry the realm of its own challenge", async () => {
    const held = [];
    const origin = await startOrigin((req, res, seen) => {
      if (req.headers.authorization) res.writeHead(verifies(seen, "md5", req.url) ? 200 : 403).end();
      else
        held.push(() =>
          res.writeHead(401, { "www-authenticate": `Digest realm="${req.url}", nonce="n", qop=auth` }).end(),
        );
    });
    const proxy = await proxyWith(RECORD, [origin]);
    const answers = Promise.all(["/a", "/b", "/c"].map((path) => proxy.request(origin.url + path)));
    await until(() => held.length === 3);
    for (const challenge of held) challenge();
    expect((await answers).map(({ status }) => status)).toEqual([200, 200, 200]);
  });
});
