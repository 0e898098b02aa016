// Load the OpenClaw plugin, play one turn and one tool call, and print what came of them.
const [entry, scene] = process.argv.slice(2);
const { pluginConfig, ctx, prompt } = JSON.parse(scene);
const hooks = {};
const tools = {};
const warnings = [];

(await import(entry)).default.register({
  pluginConfig,
  logger: { warn: (text) => warnings.push(text) },
  on: (name, handler) => (hooks[name] = handler),
  registerTool: (create, { name }) => (tools[name] = create(ctx)),
});

const recalled = await hooks.before_prompt_build?.({ prompt, messages: [] }, ctx);
await hooks.agent_end?.({ messages: [{ role: "user", content: prompt.repeat(10_000) }] }, ctx);
await hooks.session_end?.({ sessionId: ctx.sessionId }, {});
const tool = await tools.memory_add.execute("1", { content: prompt }).then(
  (result) => JSON.parse(result.content[0].text),
  (error) => error.message,
);
console.log(JSON.stringify({ hooks: Object.keys(hooks), recalled, tool, warnings }));
