async function server({ directory: cwd }) {
  // By the id of the prompt or the call that each goes with.
  const notices = new Map();
  const keep = (id, { additionalContext }) =>
    additionalContext && notices.set(id, additionalContext);
  const blocked = new Set();

  function onEvent(type, { sessionID, info, part }) {
    if (type === "session.created") {
      meet(info.id, { cwd, parent: info.parentID, name: info.agent, source: "startup" });
    } else if (type === "session.idle") {
      tell(sessionID, "Stop");
    } else if (type === "message.updated" && info.role === "assistant" && info.time.completed) {
      const { input, output, reasoning, cache } = info.tokens;
      const tokens = {
        input: input + cache.read + cache.write,
        output: output + reasoning,
        cached: cache.read,
      };
      const model_call = { id: info.id, model: info.modelID, tokens, cost: info.cost };
      tell(info.sessionID, "ModelCall", { model_call });
    } else if (type === "message.part.updated" && part.state?.status === "error") {
      if (blocked.delete(part.callID)) return;
      const result = { tool_name: part.tool, tool_use_id: part.callID, error: part.state.error };
      keep(part.callID, tell(part.sessionID, "PostToolUse", result));
    }
  }

  return {
    event: async ({ event }) => onEvent(event.type, event.properties),
    dispose: async () => partWithAll(),
    "chat.message": async ({ sessionID }, { message, parts }) => {
      meet(sessionID, { cwd, source: "resume" });
      const prompt = { prompt: textOf(parts), prompt_id: message.id };
      keep(message.id, tell(sessionID, "UserPromptSubmit", prompt));
    },
    "tool.execute.before": async ({ sessionID, tool, callID }, { args }) => {
      const call = { tool_name: tool, tool_use_id: callID, tool_input: args };
      const why = tell(sessionID, "PreToolUse", call).permissionDecisionReason;
      if (!why) return;
      blocked.add(callID);
      throw new Error(why);
    },
    "tool.execute.after": async ({ sessionID, tool, callID }, result) => {
      const members = { tool_name: tool, tool_use_id: callID, tool_response: result?.output };
      keep(callID, tell(sessionID, "PostToolUse", members));
    },
    "shell.env": async ({ callID }, { env }) => {
      if (callID) env.WARDFS_CALL_ID = callID;
    },
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const { info, parts } of messages) {
        if (notices.has(info.id)) parts.push({ type: "text", text: notices.get(info.id) });
        for (const { callID, state } of parts.filter((part) => notices.has(part.callID))) {
          state[state.status === "error" ? "error" : "output"] += `\n\n${notices.get(callID)}`;
        }
      }
    },
  };
}

export default { id: "wardfs", server };
