"""A scripted model: `model.py SCRIPT LOG CMD…` serves it on loopback while the command runs.

The script is JSON. It maps a prompt to its turns, and a turn is a list of `[tool, arguments]`.
The first prompt that a request holds picks the conversation. Every request is appended to the log.
"""

import itertools
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PORT = 8642
MODEL, ANSWER = "scripted", "All done."
TOKENS_IN, TOKENS_OUT = 100, 7

Json = dict[str, Any]
Call = tuple[str, str, Json]  # id, tool, arguments

numbers = itertools.count(1)


def anthropic(calls: list[Call]) -> Iterator[Json]:
    usage = {"input_tokens": TOKENS_IN, "output_tokens": 1}
    message = {"id": f"msg_{next(numbers)}", "type": "message", "role": "assistant"}
    yield {
        "type": "message_start",
        "message": {**message, "model": MODEL, "content": [], "usage": usage},
    }
    blocks: list[tuple[Json, Json]] = [
        (
            {"type": "tool_use", "id": call, "name": tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for call, tool, arguments in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": TOKENS_OUT}}
    yield {"type": "message_stop"}


def responses(calls: list[Call]) -> Iterator[Json]:
    response = {"id": f"resp_{next(numbers)}"}
    yield {"type": "response.created", "response": response}
    items: list[Json] = [
        {"type": "custom_tool_call", "call_id": call, "name": tool, "input": arguments["raw"]}
        if "raw" in arguments
        else {
            "type": "function_call",
            "call_id": call,
            "name": tool,
            "arguments": json.dumps(arguments),
        }
        for call, tool, arguments in calls
    ]
    text = [{"type": "output_text", "text": ANSWER}]
    for item in items or [{"type": "message", "role": "assistant", "content": text}]:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    usage["total_tokens"] = TOKENS_IN + TOKENS_OUT
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def gemini(calls: list[Call]) -> Iterator[Json]:
    parts: list[Json] = [{"functionCall": {"name": tool, "args": args}} for _, tool, args in calls]
    content = {"role": "model", "parts": parts or [{"text": ANSWER}]}
    usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
    usage["totalTokenCount"] = TOKENS_IN + TOKENS_OUT
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


def chat(calls: list[Call]) -> Iterator[Json]:
    chunk = {"id": f"chat_{next(numbers)}", "object": "chat.completion.chunk", "model": MODEL}
    listed = [
        {
            "index": index,
            "id": call,
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        for index, (call, tool, arguments) in enumerate(calls)
    ]
    delta: Json = {"tool_calls": listed} if calls else {"content": ANSWER}
    yield {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    yield {**chunk, "choices": [end], "usage": usage}


PROTOCOLS = {
    "/messages": anthropic,
    "/responses": responses,
    ":streamGenerateContent": gemini,
    "/chat/completions": chat,
}


class Model(BaseHTTPRequestHandler):
    script: dict[str, list[list[tuple[str, Json]]]]
    log: Path
    lock = threading.Lock()

    def next_calls(self, body: str) -> list[Call]:
        # A request that offers no tools asks for a title or a summary.
        if json.loads(body).get("tools"):
            for prompt, turns in self.script.items():
                if prompt in body:
                    turn = turns.pop(0) if turns else []
                    return [(f"call_{next(numbers)}", tool, args) for tool, args in turn]
        return []

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path = self.path.partition("?")[0]
        speak = next((speak for end, speak in PROTOCOLS.items() if path.endswith(end)), None)
        with self.lock:
            with self.log.open("a") as log:
                print(body, file=log)
            calls = self.next_calls(body) if speak else []
        if not speak:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in speak(calls):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if speak is chat:
            self.wfile.write(b"data: [DONE]\n\n")


def main() -> int:
    script, log, *command = sys.argv[1:]
    Model.script, Model.log = json.loads(Path(script).read_text()), Path(log)
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
