// What Linux says that a process and its descendants have used.
import { readdirSync, readFileSync } from "node:fs";

/** Empty if the process or thread has ended since it was listed. */
function readProc(path) {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return "";
    throw error;
  }
}

function family(pid) {
  const processes = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  const parents = new Map(processes.map((id) => [id, /.*\) \S (\d+)/s.exec(readProc(`${id}/stat`))?.[1]]));
  const from = (id) => [id, ...processes.filter((other) => parents.get(other) === id).flatMap(from)];
  return from(String(pid));
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export function cpuSeconds(pid) {
  const threads = family(pid).flatMap((id) => readdirSync(`/proc/${id}/task`).map((task) => `${id}/task/${task}`));
  const nanoseconds = sum(threads.map((thread) => Number(readProc(`${thread}/schedstat`).split(" ")[0])));
  if (nanoseconds === 0) throw new Error(`/proc/${pid}/task/*/schedstat shows no CPU time on this kernel`);
  return nanoseconds / 1e9;
}

function mebibytes(pid, field) {
  const line = new RegExp(`^${field}:\\s*(\\d+)`, "m");
  return sum(family(pid).map((id) => Number(line.exec(readProc(`${id}/status`))?.[1] ?? 0))) / 1024;
}

export const residentMiB = (pid) => mebibytes(pid, "VmRSS");
export const peakMiB = (pid) => mebibytes(pid, "VmHWM");

export function allowedCores() {
  const ranges = /^Cpus_allowed_list:\s*(\S+)/m.exec(readProc("self/status"))?.[1].split(",") ?? [];
  return ranges.flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
}
