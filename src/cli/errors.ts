/** The command was called wrongly. Its message is printed alone, and the exit status is 2. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}
