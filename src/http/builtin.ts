/**
 * `node:http`. An `import` of it reads every export, and from Node 22 on one of those loads Node's own copy of undici,
 * which Postern never uses.
 */
export const http = process.getBuiltinModule("node:http");
