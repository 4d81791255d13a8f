function asMessages({ additionalContext: text }) {
  const source = { kind: "wardfs", form: "notice", summary: "A notice from wardfs" };
  const content = [{ type: "text", text }];
  return text ? [{ id: crypto.randomUUID(), role: "user", content, source }] : [];
}

export const name = "wardfs";

export function apply(ctx) {
  const blocked = new WeakSet();

  ctx.on("agent/created", ({ agent, source }) => {
    const { cwd, origin, parentSession } = agent.session.header;
    meet(agent.id, { cwd, source, parent: origin === "subagent" ? parentSession : undefined });
  });
  ctx.on("agent/disposed", ({ agent }) => part(agent.id));

  ctx.on("agent/pre-step", async ({ agent, messages }, next) => {
    const notices = messages
      .filter((message) => message.source.kind === "user")
      .map(({ id, content }) => ({ prompt: textOf(content), prompt_id: id }))
      .flatMap((prompt) => asMessages(tell(agent.id, "UserPromptSubmit", prompt)));
    const step = await next();
    return step.kind === "enter" ? { ...step, messages: [...step.messages, ...notices] } : step;
  });

  ctx.on("tools/pre-execute", (exec, next) => {
    const call = { tool_name: exec.name, tool_use_id: exec.callId, tool_input: exec.arguments };
    const reason = tell(exec.agent?.id, "PreToolUse", call).permissionDecisionReason;
    if (!reason) return next();
    blocked.add(exec);
    return { kind: "deny", reason };
  });

  ctx.on("tools/post-execute", async (exec, result, next) => {
    if (blocked.has(exec)) return next();
    const call = { tool_name: exec.name, tool_use_id: exec.callId };
    const outcome = { [result.isError ? "error" : "tool_response"]: textOf(result.content) };
    const notices = asMessages(tell(exec.agent?.id, "PostToolUse", { ...call, ...outcome }));
    const decision = await next();
    const additionalContexts = [...(decision.additionalContexts ?? []), ...notices];
    return notices.length ? { ...decision, additionalContexts } : decision;
  });

  ctx.on("session/event", (session, { type, seq, data }) => {
    if (type === "turn/end") {
      tell(session.id, "Stop", { seq });
    } else if (type === "assistant/message" && data.usage) {
      const { inputTokens, outputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 } = data.usage;
      const input = inputTokens + cacheReadTokens + cacheWriteTokens;
      const tokens = { input, output: outputTokens, cached: cacheReadTokens };
      const model_call = { id: data.message.id, model: data.message.source.model, tokens };
      tell(session.id, "ModelCall", { model_call });
    }
  });
}
