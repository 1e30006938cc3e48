import type { EventEmitter } from "node:events";

/** One end of the channel between the primary and a worker. */
interface Port extends EventEmitter {
  send?(message: object, done: (error: Error | null) => void): unknown;
}

type Message =
  | { readonly call: number; readonly name: string; readonly input: unknown[] }
  | { readonly reply: number; readonly output?: unknown; readonly error?: { message: string; syscall?: string } };

type Handlers<T> = { [Name in keyof T]: (...input: never[]) => unknown };

export type Remote<T extends Handlers<T>> = <Name extends keyof T & string>(
  name: Name,
  ...input: Parameters<T[Name]>
) => Promise<Awaited<ReturnType<T[Name]>>>;

/** Serves `handlers` to the other process, and gives a way to call its own. */
export function connectCalls<Theirs extends Handlers<Theirs>>(port: Port, handlers: object): Remote<Theirs> {
  const waiting = new Map<number, { resolve(output: never): void; reject(error: Error): void }>();
  let calls = 0;
  const ignore = (): void => {};

  port.on("message", async (message: Message) => {
    if ("reply" in message) {
      const { resolve, reject } = waiting.get(message.reply) ?? { resolve: ignore, reject: ignore };
      waiting.delete(message.reply);
      if (message.error) reject(Object.assign(new Error(), message.error));
      else resolve(message.output as never);
      return;
    }
    try {
      const handler = handlers[message.name as keyof object] as (...input: unknown[]) => unknown;
      port.send?.({ reply: message.call, output: await handler(...message.input) }, ignore);
    } catch (error) {
      const { message: text, syscall } = error as NodeJS.ErrnoException;
      port.send?.({ reply: message.call, error: { message: text, syscall } }, ignore);
    }
  });
  port.once("disconnect", () => {
    for (const { reject } of waiting.values()) reject(new Error("the other process has gone"));
  });

  return (name, ...input) =>
    new Promise((resolve, reject) => {
      waiting.set(++calls, { resolve, reject });
      port.send?.({ call: calls, name, input }, (error) => error && reject(error));
    });
}
