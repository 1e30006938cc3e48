const AT_ONCE = 8;

const queues = new Map<string, (() => void)[]>();

/**
 * Does `work` now or, if the agent has just had a turn, in a later turn of the event loop. A leaf and a handshake take
 * a millisecond or two, so an agent that began thousands together would hold up all the others for seconds.
 */
export function inTurn(agent: string, work: () => void): void {
  const waiting = queues.get(agent);
  if (waiting) {
    waiting.push(work);
    return;
  }
  const queue: (() => void)[] = [];
  const takeTurn = (): void => {
    if (queue.length === 0) return void queues.delete(agent);
    setImmediate(takeTurn);
    for (const next of queue.splice(0, AT_ONCE)) next();
  };
  queues.set(agent, queue);
  setImmediate(takeTurn);
  work();
}
