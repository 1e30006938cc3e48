/** The rules cannot be used. The message has a line for each problem, and quotes no secret. */
export class RulesError extends Error {
  override readonly name = "RulesError";
}
