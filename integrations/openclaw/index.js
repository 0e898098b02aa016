// Pass OpenClaw's turns and tool calls to nmem, where all the logic is.

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

import { nmem } from "./nmem.js";

// Written by `nmem tool --list`, so that loading the plugin never waits for nmem.
const TOOLS = JSON.parse(readFileSync(new URL("./tools.json", import.meta.url), "utf8"));

// OpenClaw gives up on the two hooks after 15 and 30 seconds, but leaves their processes running.
const SECONDS = { context: 8, turn: 25, tool: 90 };

/** OpenClaw's own workspace is no project. To nmem, neither is the home folder. */
function projectFolder({ workspaceDir }) {
  const own = resolve(process.env.OPENCLAW_STATE_DIR || join(homedir(), ".openclaw"), "workspace");
  return workspaceDir && resolve(workspaceDir) !== own ? workspaceDir : homedir();
}

function register(api) {
  const { autoRecall = true, autoCapture = true, dbPath } = api.pluginConfig ?? {};

  /** A hook that fails is logged, and the turn goes on without it. */
  async function hook(name, ctx, fields) {
    try {
      const folder = projectFolder(ctx);
      const input = { session_id: ctx.sessionId ?? ctx.sessionKey, cwd: folder, ...fields };
      const printed = await nmem(["hook", name], input, { folder, dbPath, seconds: SECONDS[name] });
      return JSON.parse(printed.trim() || "{}");
    } catch (error) {
      api.logger.warn(`nested-memory: ${error.message}`);
      return {};
    }
  }

  async function recall(event, ctx) {
    const prompt = event.currentUserMessage ?? event.prompt;
    const { context } = await hook("context", ctx, { prompt });
    return context ? { prependContext: context } : undefined;
  }

  async function capture({ messages }, ctx) {
    if (["heartbeat", "cron"].includes(ctx.trigger)) return; // Nobody is speaking in these turns.
    await hook("turn", ctx, { messages });
  }

  function tool({ name, description, inputSchema }, ctx) {
    const options = { folder: projectFolder(ctx), dbPath, seconds: SECONDS.tool };
    return {
      name,
      label: name,
      description,
      parameters: inputSchema,
      catalogMode: "direct-only",
      async execute(_id, params) {
        const printed = await nmem(["tool", name], params ?? {}, options);
        return { content: [{ type: "text", text: printed.trim() }] };
      },
    };
  }

  if (autoRecall) api.on("before_prompt_build", recall);
  if (autoCapture) api.on("agent_end", capture);
  for (const each of TOOLS) api.registerTool((ctx) => tool(each, ctx), { name: each.name });
}

export default { id: "nested-memory", register };
