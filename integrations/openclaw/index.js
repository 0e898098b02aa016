// Pass OpenClaw's turns and tool calls to nmem, where all the logic is.

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

import { nmem } from "./nmem.js";

// Written by `nmem tool --list`, so that loading the plugin never waits for nmem.
const TOOLS = JSON.parse(readFileSync(new URL("./tools.json", import.meta.url), "utf8"));

// OpenClaw gives up on the prompt and turn hooks after 15 and 30 seconds, but leaves their processes running.
const SECONDS = { context: 8, file: 8, turn: 25, tool: 90 };

const FILE_TOOLS = ["read", "edit", "write"];

// The workspace of each session, which only the events of a turn name.
const workspaces = new Map();

// Whether the owner wrote each session's latest prompt, where OpenClaw says so.
const owners = new Map();

const reported = new Set();

/** Return the project's folder. OpenClaw's own workspace is a project like any other. */
function projectFolder(workspaceDir) {
  return workspaceDir || resolve(process.env.OPENCLAW_STATE_DIR || join(homedir(), ".openclaw"), "workspace");
}

function register(api) {
  const { autoRecall = true, autoCapture = true, dbPath } = api.pluginConfig ?? {};

  /** Run a hook of nmem's. If it fails, log why, and let the turn go on without it. */
  async function hook(name, ctx, fields) {
    try {
      const session = ctx.sessionId ?? ctx.sessionKey;
      if (ctx.workspaceDir) workspaces.set(session, ctx.workspaceDir);
      const folder = projectFolder(workspaces.get(session));
      const input = { session_id: session, cwd: folder, ...fields };
      const printed = await nmem(["hook", name], input, { folder, dbPath, seconds: SECONDS[name] });
      const reply = JSON.parse(printed.trim() || "{}");
      if (reply.problem) throw new Error(reply.problem);
      return reply;
    } catch (error) {
      api.logger.warn(`nested-memory: ${error.message}`);
      return { problem: error.message };
    }
  }

  async function recall(event, ctx) {
    const prompt = event.currentUserMessage ?? event.prompt;
    const { context, warning, problem = warning } = await hook("context", ctx, { prompt });
    // A plugin cannot speak to the user, so the agent passes it on.
    const isNews = problem && !reported.has(problem);
    reported.add(problem);
    const notice = isNews && `Tell the user that nested-memory has a problem: ${JSON.stringify(problem)}`;
    const prependContext = [notice, context].filter(Boolean).join("\n");
    return prependContext ? { prependContext } : undefined;
  }

  async function recallFile({ args, cwd, isError, result }, ctx) {
    const path = args.path ?? args.file_path;
    if (isError || typeof path !== "string") return;
    // OpenClaw may load a second copy of the plugin for this, which has seen no turn.
    const workspaceDir = workspaces.get(ctx.sessionId) ?? cwd;
    const { context } = await hook("file", { ...ctx, workspaceDir }, { path });
    if (!context) return;
    return { result: { ...result, content: [...result.content, { type: "text", text: context }] } };
  }

  async function end({ sessionId }) {
    if (!workspaces.has(sessionId)) return; // Its project is not known. The worker waits for a pause.
    await hook("turn", { sessionId }, { messages: [], ended: true, capture: autoCapture });
    workspaces.delete(sessionId);
  }

  async function capture({ messages }, ctx) {
    if (["heartbeat", "cron"].includes(ctx.trigger)) return; // Nobody is speaking in these turns.
    // A sender whom OpenClaw does not vouch for is not the owner. A local run has no sender.
    const owner = owners.get(ctx.sessionId) ?? !ctx.senderId;
    owners.delete(ctx.sessionId);
    await hook("turn", ctx, { messages, owner, capture: autoCapture });
  }
  function tool({ name, description, inputSchema }, ctx) {
    const options = { folder: projectFolder(ctx.workspaceDir), dbPath, seconds: SECONDS.tool };
    return {
      name,
      label: name,
      description,
      parameters: inputSchema,
      catalogMode: "direct-only",
      async execute(_id, params) {
        // Only the owner may reach past this workspace.
        const given = ctx.senderIsOwner === false ? { ...params, project: undefined } : params;
        const printed = await nmem(["tool", name], given ?? {}, options);
        return { content: [{ type: "text", text: printed.trim() }] };
      },
    };
  }

  if (autoRecall) {
    api.on("before_prompt_build", recall);
    api.registerAgentToolResultMiddleware?.(recallFile, { runtimes: ["openclaw"], matcher: FILE_TOOLS });
  }
  // With autoCapture off, nmem still learns which turns never to store: later ones bring them along.
  api.on("before_agent_run", ({ senderIsOwner }, ctx) => void owners.set(ctx.sessionId, senderIsOwner));
  api.on("agent_end", capture);
  api.on("session_end", end);
  for (const each of TOOLS) api.registerTool((ctx) => tool(each, ctx), { name: each.name });
}

export default { id: "nested-memory", register };
