/** The command cannot be kept apart as promised. */
export class SandboxError extends Error {
  override readonly name = "SandboxError";
}
