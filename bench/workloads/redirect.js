import { smallClient } from "../load/http1.js";
import { several } from "../load/tunnel.js";
import { MOVED, nginx } from "../origins/nginx.js";
import { usualRule } from "../proxies/postern.js";

export default [
  {
    name: "redirect",
    about: "1 KiB behind a redirect that Postern follows, 64 kept tunnels",
    baseline: "kept-64",
    origin: nginx,
    rules: (origin) => ({ rules: [{ ...usualRule(origin), redirects: {} }] }),
    clients: (route) => several(64, () => smallClient(route, { path: MOVED })),
  },
];
