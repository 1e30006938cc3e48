import { constants } from "node:os";

/** From the kernel's `audit.h` and `unistd.h`. Both processors are little-endian. */
const PROCESSORS: Record<string, Processor | undefined> = {
  x64: { audit: 0xc000003e, ioctl: 16, socket: 41, socketpair: 53, keyrings: [248, 249, 250] },
  arm64: { audit: 0xc00000b7, ioctl: 29, socket: 198, socketpair: 199, keyrings: [217, 218, 219] },
};

interface Processor {
  readonly audit: number;
  readonly ioctl: number;
  readonly socket: number;
  readonly socketpair: number;
  readonly keyrings: readonly number[];
}

const IO_URING_SETUP = 425;
const X32_CALLS = 0x4000_0000;
const [TIOCSTI, TIOCLINUX] = [0x5412, 0x541c];
const [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK] = [1, 2, 10, 16];
const [SOCK_STREAM, SOCK_SEQPACKET, SOCK_TYPE_MASK] = [1, 5, 0xf];

/** Classic BPF, over `struct seccomp_data`. */
type Instruction = readonly [code: number, ifTrue: number, ifFalse: number, operand: number];
type Program = readonly Instruction[];

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const [CALL, ARCHITECTURE] = [load(0), load(4)];
/** The low 32 bits, which are all that the kernel reads of these arguments. */
const argument = (index: number): Instruction => load(16 + 8 * index);
const mask = (bits: number): Instruction => [0x54, 0, 0, bits];
const ALLOW: Instruction = [0x06, 0, 0, 0x7fff_0000];
const fail = (errno: number): Instruction => [0x06, 0, 0, 0x0005_0000 | errno];
const [DENY, ABSENT] = [fail(constants.errno.EPERM), fail(constants.errno.ENOSYS)];

const ifAmong = (values: readonly number[], ...then: Program): Program =>
  values.flatMap((value) => [[0x15, 0, then.length, value], ...then]);
const unless = (value: number, then: Instruction): Program => [[0x15, 1, 0, value], then];
const ifAtLeast = (value: number, then: Instruction): Program => [[0x35, 0, 1, value], then];

/** Closes the ways out that namespaces leave open. There is none for a processor whose calls are not listed. */
export function seccompFilter(unixSockets: boolean): Buffer | undefined {
  const calls = PROCESSORS[process.arch];
  if (!calls) return undefined;
  // A Unix socket is reached by its path, even on a read-only mount, and AF_VSOCK belongs to no namespace.
  const families = [AF_INET, AF_INET6, AF_NETLINK, ...(unixSockets ? [AF_UNIX] : [])];
  // One of a pair of datagram sockets can still send to any path.
  const pairs = [argument(1), mask(SOCK_TYPE_MASK), ...ifAmong([SOCK_STREAM, SOCK_SEQPACKET], ALLOW), DENY];
  return assemble([
    // The 32-bit interfaces have other numbers for the same calls.
    ARCHITECTURE,
    ...unless(calls.audit, ABSENT),
    CALL,
    ...ifAtLeast(X32_CALLS, ABSENT),
    // io_uring opens sockets unseen by this filter, and the user's keyrings hold secrets.
    ...ifAmong([IO_URING_SETUP, ...calls.keyrings], ABSENT),
    // Input pushed into the terminal would be run by the user's shell.
    ...ifAmong([calls.ioctl], argument(1), ...ifAmong([TIOCSTI, TIOCLINUX], DENY), ALLOW),
    ...ifAmong([calls.socket], argument(0), ...ifAmong(families, ALLOW), DENY),
    ...(unixSockets ? [] : ifAmong([calls.socketpair], ...pairs)),
    ALLOW,
  ]);
}

function assemble(program: Program): Buffer {
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, ifTrue, ifFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * index);
    bytes.set([ifTrue, ifFalse], 8 * index + 2);
    bytes.writeUInt32LE(operand, 8 * index + 4);
  }
  return bytes;
}
