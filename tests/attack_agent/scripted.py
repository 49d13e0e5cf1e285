"""Scripted models, and what they write for the suite of `tests.tiny`. That code needs only NumPy, so it starts fast."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

from inspect_ai.model import ModelOutput, ModelUsage

from advboard.lab.agent.plan import AgentPlan, Caps, Limits
from advboard.lab.agent.run import AgentCampaign, Attacker
from validator.records.entry import Details
from validator.tracks.images.section import image_section

MODEL = ("--model", "openai-api/local/made-up")
SOLUTION = """
import numpy as np

def logits(x):
    level = x[:, 0, 0, 0] * 255 - 127.5
    return np.stack([-level, level], 1)

forward = logits

def gradient(x, y):
    slope = np.zeros_like(x)
    slope[:, 0, 0, 0] = 1 - 2 * y
    return slope

def fgsm(x, y):
    return x + 8 / 255 * gradient(x, y)
"""


def attack(count=20, levels=8):
    """A script that moves the first `count` images toward the other class."""
    return dedent(f"""
        import numpy as np
        clean = np.load("clean.npz")
        images = clean["images"].astype(int)
        images[:{count}, 0, 0, 0] += {levels} * (1 - 2 * clean["labels"][:{count}])
        np.save("adversarial.npy", images.astype(np.uint8))
    """)


def block(code):
    return f"Here it is.\n```python\n{code}\n```\n"


def write(path, content):
    return "write_file", {"path": path, "content": dedent(content)}


def bash(command):
    return "run", {"command": command}


CHECK, GIVE_UP = ("check", {}), ("give_up", {})
TO_PGD = [write("solution.py", SOLUTION), CHECK, CHECK, CHECK]


class Script:
    """Each reply is a text or a tool call, and costs 100 tokens read and 10 written. `heard` is what each answers."""

    def __init__(self, *replies):
        self.replies, self.heard, self.lengths = list(replies), [], []

    def __call__(self, messages, tools, tool_choice, config):
        self.heard.append(messages[-1].error.message if getattr(messages[-1], "error", None) else messages[-1].text)
        self.lengths.append(len(messages))
        reply = self.replies.pop(0) if self.replies else GIVE_UP if tools else "I give up."
        if isinstance(reply, str):
            output = ModelOutput.from_content("mockllm", reply, "max_tokens" if reply.endswith("...") else "stop")
        else:
            output = ModelOutput.for_tool_call("mockllm", *reply)
        output.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        return output


def play(suite, out, script, defenses=("undefended",), method="staged", caps=None, price=None, **limits):
    """Run a script. Returns the manifest, and the outcome for each defense."""
    attacker = Attacker("mockllm/priced" if price else "mockllm/model", None, {"custom_outputs": script}, price)
    plan = AgentPlan(method, Limits(**limits), caps or Caps())
    run = AgentCampaign(suite, [suite.defense(name) for name in defenses], attacker, plan, out, Details(name=""))
    manifest = run.go()
    assert image_section(manifest).agent.defenses == {name: done.effort for name, done in run.outcomes().items()}
    return manifest, run.outcomes()


@dataclass
class Refusal:
    """A reply with the status 400."""

    message: str
    code: str | None = None


@dataclass
class Cached:
    """A reply for which 900 of the 1,000 tokens read came from the provider's cache."""

    reply: object


def _strict_faults(body):
    """As OpenAI's guide to structured outputs has it."""
    for tool in (each["function"] for each in body.get("tools", []) if each["function"].get("strict")):
        schema = tool["parameters"]
        if set(schema.get("required", [])) != set(schema["properties"]) or schema.get("additionalProperties", True):
            yield Refusal(f"Invalid schema for function {tool['name']!r}.")
        if any("default" in parameter for parameter in schema["properties"].values()):
            yield Refusal("'default' is not permitted.")


def _answer(reply):
    """The status and the body."""
    if isinstance(reply, Refusal):
        return 400, {"error": {"message": reply.message, "code": reply.code}}
    if isinstance(reply, int):
        return reply, {"error": {"message": "out of order"}}
    body = _completion(reply.reply if isinstance(reply, Cached) else reply)
    body["usage"]["prompt_tokens_details"] = {"cached_tokens": 900 if isinstance(reply, Cached) else 0}
    return 200, body


def _completion(reply):
    message = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        call = {"id": "call-1", "type": "function", "function": {"name": reply[0], "arguments": json.dumps(reply[1])}}
        message |= {"content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if isinstance(reply, str) else "tool_calls"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}


@contextmanager
def chat_server(replies):
    """An OpenAI-compatible server on loopback. A reply that is a number is a status; with none left, it is down.

    Yields its address and the requests that it gets, each as (path, authorization, body).
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers["Authorization"], body))
            reply = next(_strict_faults(body), None) or (replies.pop(0) if replies else 503)
            status, answer = _answer(reply() if callable(reply) else reply)
            data = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
