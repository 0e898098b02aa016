// Run nmem: by its absolute path, with JSON on stdin and no shell.

import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";

const LAUNCHER = new URL("./launcher.json", import.meta.url);

/** How `nmem setup` said to start nmem. A plugin that was installed by hand has to look. */
function launcher() {
  if (existsSync(LAUNCHER)) return JSON.parse(readFileSync(LAUNCHER, "utf8"));
  const name = process.platform === "win32" ? "nmem.exe" : "nmem";
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local", "bin")];
  const command = folders.filter(isAbsolute).map((folder) => join(folder, name)).find(existsSync);
  if (!command) throw new Error("nmem is not installed. Install nested-memory, then run `nmem setup`.");
  return { command, args: [], env: {} };
}

function explain(error, command, stdout, stderr) {
  if (error.code === "ENOENT") return `${command} is missing. Run \`nmem setup\` again.`;
  if (error.killed) return "nmem did not answer in time. `nmem doctor` may say why.";
  return stderr.trim() || stdout.trim() || error.message;
}

/** Resolve to what nmem prints, or reject with an error that says what went wrong. */
export function nmem(words, input, { folder, dbPath, seconds }) {
  return new Promise((resolve, reject) => {
    const json = JSON.stringify(input);
    const { command, args, env } = launcher();
    const options = {
      cwd: homedir(),
      env: {
        ...process.env,
        ...env,
        ...(dbPath && { NESTED_MEMORY_DB: dbPath }),
        CLAUDE_PROJECT_DIR: folder,
      },
      timeout: seconds * 1000,
      killSignal: "SIGKILL",
      windowsHide: true,
    };
    const child = execFile(command, [...args, ...words], options, (error, stdout, stderr) =>
      error ? reject(new Error(explain(error, command, stdout, stderr))) : resolve(stdout),
    );
    child.stdin.on("error", () => {}); // It left without reading. The callback reports why.
    child.stdin.end(json);
  });
}
