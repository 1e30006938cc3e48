import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { WebSocket, WebSocketServer } from "ws";
import { authorityOf, openTunnel, PLACEHOLDER, several } from "../load/tunnel.js";
import { listen } from "../origins/node.js";

const MESSAGE = randomBytes(1024);

function echoOrigin(lab) {
  const server = createServer(lab.originTls);
  const verifyClient = ({ req }) => req.headers.authorization === lab.authorization;
  new WebSocketServer({ server, verifyClient }).on("connection", (socket) => {
    socket.on("message", (message) => socket.send(message)).on("error", () => socket.terminate());
  });
  return listen(server);
}

async function echoClient(route) {
  const tunnel = await openTunnel(route);
  const socket = new WebSocket(`wss://${authorityOf(route)}/`, {
    createConnection: () => tunnel,
    headers: { authorization: PLACEHOLDER },
    perMessageDeflate: false,
  });
  await once(socket, "open");
  let waiting;
  socket.on("message", (echo) =>
    echo.equals(MESSAGE) ? waiting.resolve() : waiting.reject(new Error("a wrong echo")),
  );
  socket.on("error", (error) => waiting?.reject(error));
  socket.on("close", () => waiting?.reject(new Error("the WebSocket closed")));
  return {
    request: () =>
      new Promise((resolve, reject) => {
        waiting = { resolve, reject };
        socket.send(MESSAGE, (error) => error && reject(error));
      }),
    close: () => socket.terminate(),
  };
}

export default [
  {
    name: "websocket",
    about: "1 KiB echoed, 64 WebSockets",
    baseline: "kept-64",
    origin: echoOrigin,
    clients: (route) => several(64, () => echoClient(route)),
  },
];
