"""A model that makes the tool calls of a script, one a turn, and keeps all that it is shown.

It speaks just enough of three APIs: Gemini's, OpenAI's Responses, and Chat Completions.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Gemini:
    @staticmethod
    def results(request):
        parts = [part for turn in request.get("contents", []) for part in turn["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]

    @staticmethod
    def events(number, tool, arguments):
        part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": "Finished."}
        return [{"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [part]}}]}]


class Responses:
    @staticmethod
    def results(request):
        return [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]

    @staticmethod
    def events(number, tool, arguments):
        if tool:
            *namespace, name = tool.split(".")
            item = {"type": "function_call", "call_id": f"call{number}", "name": name}
            item |= {"arguments": json.dumps(arguments)} | {"namespace": each for each in namespace}  # noqa: B035
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"response{number}"}},
        ]


class ChatCompletions:
    @staticmethod
    def results(request):
        return [message["content"] for message in request["messages"] if message["role"] == "tool"]

    @staticmethod
    def events(number, tool, arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call{number}", "type": "function", "function": function}
        delta, ending = ({"tool_calls": [call]}, "tool_calls") if tool else ({"content": "Finished."}, "stop")
        return [{"choices": [{"index": 0, "delta": delta, "finish_reason": ending}]}]


def strings(value):
    """Every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        """(tool, arguments) for each turn."""
        self.results = []
        """The text that came back for each call, as the model first saw it."""
        self.shown = ""
        """Every request, whole."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path, request):
        api = Responses if path.endswith("/responses") else ChatCompletions if "/chat/" in path else Gemini
        self.shown += "\n".join(strings(request))
        if not request.get("tools"):  # An aside, such as asking for a title.
            return api.events(0, None, None)
        self.results += ["\n".join(strings(result)) for result in api.results(request)[len(self.results) :]]
        turn = len(self.results)
        return api.events(turn, *(self.script[turn] if turn < len(self.script) else (None, None)))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        events = self.server.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        streamed = ":generateContent" not in self.path
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) if streamed else json.dumps(events[0])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
