import { Writable } from "node:stream";
import { type Logger, pino } from "pino";

/** JSON lines on stderr, or plain lines when a person is watching. */
export function createOperationalLog(): Logger {
  // A closed stderr must not take the proxy down.
  process.stderr.on("error", () => {});
  const options = {
    base: { pid: process.pid },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  return pino(options, process.stderr.isTTY ? forPeople() : process.stderr);
}

function forPeople(): Writable {
  return new Writable({
    write(line: Buffer, _encoding, done): void {
      const { time, level, msg, pid: _, ...fields } = JSON.parse(line.toString());
      const details = Object.entries(fields).map(([name, value]) =>
        name === "error" ? `\n${value}` : ` ${name}=${JSON.stringify(value)}`,
      );
      process.stderr.write(`${time.slice(11, 19)} ${level.padEnd(5)} ${msg}${details.join("")}\n`, done);
    },
  });
}
