import { lookup, Resolver } from "node:dns/promises";
import { Refused } from "../rules/refusal.ts";
import { errorCode } from "./call.ts";

/** `asker` is the agent that needs the answer. */
export type Resolve = (host: string, asker: string) => Promise<readonly string[]>;

/** A lookup that has queued for this long is dropped, or a flood would leave hours of them behind. */
const LONGEST_WAIT_MS = 10_000;

const lastAsked = new Map<string, Promise<unknown>>();

/** Looks names up at `servers`, or as the system does. No answer is kept: pools already make lookups rare. */
export function createResolver(servers: readonly string[]): Resolve {
  const ask = servers.length > 0 ? askServers(servers) : askSystem;
  const underWay = new Map<string, Promise<readonly string[]>>();
  return (host, asker) => {
    const question = `${asker} ${host}`;
    let answers = underWay.get(question);
    if (!answers) {
      answers = ask(host, asker)
        .catch((error: unknown) => {
          throw new Refused(
            "dns_failed",
            `${host} did not resolve. Check its spelling.`,
            `lookup failed: ${errorCode(error)}`,
          );
        })
        .finally(() => underWay.delete(question));
      underWay.set(question, answers);
    }
    return answers;
  };
}

/**
 * Node has two threads for the system's resolver, and cannot stop a lookup. So an agent's names go one at a time, and
 * one that asks for names whose servers hang leaves the other thread free.
 */
function askSystem(host: string, asker: string): Promise<string[]> {
  const asked = performance.now();
  const ask = async (): Promise<string[]> => {
    if (performance.now() - asked > LONGEST_WAIT_MS) throw Object.assign(new Error(), { code: "ETIMEOUT" });
    return (await lookup(host, { all: true })).map(({ address }) => address);
  };
  const answers: Promise<string[]> = (lastAsked.get(asker)?.then(ask, ask) ?? ask()).finally(() => {
    if (lastAsked.get(asker) === answers) lastAsked.delete(asker);
  });
  lastAsked.set(asker, answers);
  return answers;
}

function askServers(servers: readonly string[]): Resolve {
  // After quick answers c-ares shortens any timeout to about this, so the patience, some 6 s, must come from the tries.
  const resolver = new Resolver({ timeout: 250, tries: 5 });
  resolver.setServers(servers);
  return async (host) => {
    const families = await Promise.allSettled([resolver.resolve4(host), resolver.resolve6(host)]);
    const answers = families.flatMap((family) => (family.status === "fulfilled" ? family.value : []));
    if (answers.length > 0) return answers;
    throw families[0].status === "rejected" ? families[0].reason : new Error("no address");
  };
}
