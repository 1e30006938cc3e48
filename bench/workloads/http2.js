import { streamsOnOneSession } from "../load/http2.js";
import { nginx, SMALL } from "../origins/nginx.js";

const shared = {
  baseline: "kept-64",
  clients: (route) => streamsOnOneSession(route, 100, { headers: { ":path": SMALL.path }, bytes: SMALL.bytes }),
};

export default [
  {
    name: "h2",
    about: "1 KiB, 100 streams, to an HTTP/2 origin",
    origin: (lab) => nginx(lab, { h2: true }),
    ...shared,
  },
  { name: "h2-to-h1", about: "1 KiB, 100 streams, to an HTTP/1.1 origin", origin: nginx, ...shared },
];
