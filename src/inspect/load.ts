// Each inspector is loaded when a rule first needs it. Importing it again for each request would be slow.

function once<Module>(load: () => Promise<Module>): () => Promise<Module> {
  let loading: Promise<Module> | undefined;
  return () => {
    loading ??= load();
    return loading;
  };
}

export const loadGraphql = once(() => import("./graphql.ts"));
export const loadMcp = once(() => import("./mcp.ts"));
export const loadToolList = once(() => import("./tool-list.ts"));
