import * as bare from "./bare.js";
import * as mitmproxy from "./mitmproxy.js";
import * as postern from "./postern.js";
import * as squid from "./squid.js";

/** `start(lab, origin, workload)` gives `{ child, port, trust, login }`: what a client needs to open a tunnel. */
export const PROXIES = { postern, squid, mitmproxy, bare };
