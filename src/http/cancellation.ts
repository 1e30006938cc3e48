/** Stops whatever one exchange is waiting for. An `AbortController` would do, at several microseconds a request. */
export class Cancellation {
  reason: Error | undefined;
  readonly #listeners: ((reason: Error) => void)[] = [];

  cancel(reason: Error): void {
    if (this.reason) return;
    this.reason = reason;
    for (let listener = this.#listeners.pop(); listener; listener = this.#listeners.pop()) listener(reason);
  }

  /** Calls `listener` once: now, if it is too late to wait. */
  onCancel(listener: (reason: Error) => void): void {
    if (this.reason) listener(this.reason);
    else this.#listeners.push(listener);
  }

  throwIfCancelled(): void {
    if (this.reason) throw this.reason;
  }

  /** Waits for work that others may share, and so cannot itself be stopped. */
  race<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.onCancel(reject);
      work.then(resolve, reject).finally(() => {
        const index = this.#listeners.indexOf(reject);
        if (index >= 0) this.#listeners.splice(index, 1);
      });
    });
  }
}
