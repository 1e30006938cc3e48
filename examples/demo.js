// `npm run demo` gives a tour. `npm run demo -- incident [FOLDER]` leaves the evidence that docs/incident.md works on.
process.on("SIGINT", () => process.exit(130)).on("SIGTERM", () => process.exit(143));

const [scene, folder] = process.argv.slice(2);
if (scene === undefined) await import("./tour.js");
else if (scene === "incident") await (await import("./incident.js")).stageIncident(folder);
else {
  console.error("usage: npm run demo [-- incident [FOLDER]]");
  process.exitCode = 2;
}
