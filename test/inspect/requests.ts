export const post = (body, headers = [], more = {}) => ({
  method: "POST",
  path: "/",
  headers: headers.some((it) => /^content-type$/i.test(it))
    ? headers
    : ["Content-Type", "application/json", ...headers],
  body: Buffer.isBuffer(body) ? body : Buffer.from(typeof body === "string" ? body : JSON.stringify(body)),
  limit: 2 ** 20,
  ...more,
});

export const get = (path, more = {}) => post("", [], { method: "GET", path, ...more });
