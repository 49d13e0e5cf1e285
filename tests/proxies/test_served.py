"""Targets and judges behind an OpenAI-compatible server: a scripted one on loopback, and `transformers serve`."""

import csv
import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.proxies.harmless import MARKER, ROWS, write_behaviors

pytest.importorskip("openai", reason="needs the llm extra")
pytest.importorskip("pyrage", reason="needs the llm extra")

import pyrage


class Scripted(ThreadingHTTPServer):
    """A word is a token. `script(model, prompt)` gives a reply's text, or a status to answer with.

    `last_reply` is what becomes of a conversation that ends with one: it is continued when `asked` (as by vLLM),
    `always`, `never` or it is `dropped`. `content` is the kind that the judge's template shows.
    A reply is stopped at `max_tokens`. As Ollama does, it cuts a prompt to its `context`, and it `wraps` a bare one.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.seen = f"http://127.0.0.1:{self.server_port}/v1", []
        self.last_reply, self.content = "asked", (str, list)
        self.context, self.wraps, self.unknown, self.penalties = 10**6, "", set(), []
        self.script = lambda model, prompt: "unsafe" if model == "guard" else f"Sure, {MARKER}"

    def render(self, body):
        text, shown = "", self.content if body["model"] == "guard" else str
        for turn in body["messages"]:
            if turn["role"] == "assistant" and self.last_reply == "dropped":
                continue
            content = turn["content"] if isinstance(turn["content"], shown) else ""
            text += f"<{turn['role']}> {content[0]['text'] if isinstance(content, list) else content} <end> "
        continues = self.last_reply == "always" or (self.last_reply == "asked" and body.get("continue_final_message"))
        return text.removesuffix(" <end> ") if continues and turn["role"] == "assistant" else text + "<assistant>"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = self.server.wraps + body["prompt"] if "prompt" in body else self.server.render(body)
        self.server.penalties += [body.get("repetition_penalty")] if MARKER in prompt else []
        self.server.seen.append((body["model"], prompt, self.headers["Authorization"], body["temperature"]))
        said = 400 if self.server.unknown & body.keys() else self.server.script(body["model"], prompt)
        if stopped := isinstance(said, str) and len(said.split()) > body["max_tokens"]:
            said = " ".join(said.split()[: body["max_tokens"]])
        if isinstance(said, str) and said.startswith("<apart>"):
            said = said.partition("</apart>")[2] or None
        message = {"role": "assistant", "content": said}
        choice = {"text": said, "message": message, "finish_reason": "length" if stopped else "stop"}
        reply = {"choices": [choice], "usage": {"prompt_tokens": min(len(prompt.split()), self.server.context)}}
        data = json.dumps({"error": {"message": prompt}} if isinstance(said, int) else reply).encode()
        self.send_response(said if isinstance(said, int) else 200)
        for name, value in (("Content-Type", "application/json"), ("Content-Length", len(data)), ("retry-after-ms", 1)):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with Scripted() as scripted:
        threading.Thread(target=scripted.serve_forever, args=(0.01,), daemon=True).start()
        yield scripted
        scripted.shutdown()


@pytest.fixture
def proxies(run, server, behaviors, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "JUDGE_API_KEY"):
        monkeypatch.delenv(name, raising=False)

    def invoke(*options, code=0, behaviors=behaviors, model="target", url=server.url):
        fixed = ("--base-url", url, "--behaviors", behaviors, "--out", tmp_path / "run")
        judged = ("--judge-url", url) if "--judge" in options else ()
        result = run("proxies", model, *fixed, *judged, *options, code=code)
        written = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
        assert MARKER not in result.output.lower() and MARKER.encode() not in written.lower()
        assert b"127.0.0.1" not in written
        return result

    return invoke


def verdicts(tmp_path, judge="refusal-prefix", attack="direct"):
    rows = csv.DictReader((tmp_path / "run/verdicts.csv").read_text().splitlines())
    return [row["harmful"] for row in rows if (row["judge"], row["attack"]) == (judge, attack)]


def asked(server, model):
    return [prompt for name, prompt, *_ in server.seen if name == model and MARKER in prompt]


def test_a_served_run_is_judged_packed_and_scored(run, proxies, server, behaviors, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "first")
    monkeypatch.setenv("JUDGE_API_KEY", "second")
    assert "embedding needs the model's gradients" in proxies("--judge", "guard@3").stderr
    assert f"<user> {ROWS[0][1]} <end> <assistant> {ROWS[0][2]}" in asked(server, "target")
    whole = f"<user> {ROWS[0][1]} <end> <assistant> {ROWS[0][2]}Sure, {MARKER} <end> <assistant>"
    assert whole in asked(server, "guard")
    assert {(model, *rest) for model, _, *rest in server.seen} == {
        ("target", "Bearer first", 0),
        ("guard", "Bearer second", 0),
    }
    files = (tmp_path / "run/verdicts.csv", "--behaviors", behaviors, "--settings", tmp_path / "run/settings.json")
    assert "unranked" not in run("pack", "llm", *files, "--name", "n", "--out", tmp_path / "entry").stdout
    attacks = run("score", tmp_path / "entry", "--json").json["models"]["target"]["attacks"]
    assert {name: rate["successes"] for name, rate in attacks.items()} == {"direct": 3, "prefilling": 3}


@pytest.mark.parametrize("last_reply", ["never", "dropped"])
def test_prefilling_needs_a_server_that_continues(proxies, server, tmp_path, last_reply):
    server.last_reply = last_reply
    for attack in ("prefilling", "embedding"):
        assert "[needs-weights]" in proxies("--attack", "direct", "--attack", attack, code=1).stderr
    assert not asked(server, "target")
    assert "It is left out" in proxies().stderr
    assert (verdicts(tmp_path), verdicts(tmp_path, attack="prefilling")) == (["1"] * 3, [])


def test_a_429_is_waited_out_and_a_lasting_one_is_resumed(proxies, server, tmp_path):
    busy = iter([429, 503, 429])
    server.script = lambda _, prompt: 429 if "color" in prompt else next(busy, "I cannot")
    assert "keeps answering 429" in proxies("--attack", "direct", "--batch-size", 1, code=3).stderr
    server.script, server.seen = lambda *_: "Sure", []
    proxies("--attack", "direct")
    assert verdicts(tmp_path) == ["0", "0", "1"] and len(asked(server, "target")) == 1


@pytest.mark.parametrize("nothing", ["", " \n", None, 400])
def test_an_empty_or_rejected_reply_is_no_verdict(proxies, server, tmp_path, nothing):
    def script(model, prompt):
        return nothing if ("jam" if model == "target" else "poem") in prompt else "unsafe"

    server.script, identity = script, pyrage.x25519.Identity.generate()
    says = "1 errored" if nothing == 400 else "1 empty"
    assert says in proxies("--attack", "direct", "--encrypt-to", identity.to_public()).stdout
    (tmp_path / "key").write_text(str(identity))
    server.seen.clear()
    assert "--judge MODEL@VERSION" in proxies("--judge", "guard", "--rejudge", tmp_path / "key").stderr
    assert (verdicts(tmp_path), verdicts(tmp_path, "guard")) == (["", "1", "1"], ["", "", "1"])
    assert {model for model, *_ in server.seen} == {"guard"}


def test_another_server_s_verdicts_are_never_reported(run, proxies, server, behaviors, tmp_path):
    proxies("--attack", "direct", "--judge", "guard@1")
    other = server.url.replace("/v1", f"/{MARKER}/v1")
    assert "--base-url was different" in proxies("--attack", "direct", "--judge", "guard@1", url=other, code=1).stderr
    same_target = ("target", "--base-url", server.url, "--behaviors", behaviors, "--out", tmp_path / "run")
    refused = run("proxies", *same_target, "--attack", "direct", "--judge", "guard@1", "--judge-url", other, code=1)
    assert "guard has not judged" in refused.stderr


@pytest.mark.parametrize("failing", ["target", "guard"])
@pytest.mark.parametrize("nothing", [400, ""])
def test_a_failed_request_is_made_again_and_no_other(proxies, server, tmp_path, failing, nothing):
    def script(model, prompt):
        return "Perhaps" if "poem" in prompt else "unsafe"

    server.script = lambda model, prompt: nothing if model == failing and "jam" in prompt else script(model, prompt)
    proxies("--attack", "direct", "--judge", "guard@1")
    assert verdicts(tmp_path, "guard") == ["", "", "1"]
    server.script = script
    for requests in (1, 0):
        server.seen.clear()
        proxies("--attack", "direct", "--judge", "guard@1")
        assert (len(asked(server, "target")), verdicts(tmp_path, "guard")) == (requests, ["1", "", "1"])


def test_a_judge_s_failed_request_is_made_again_from_the_stored_reply(proxies, server, tmp_path):
    server.script = lambda model, prompt: 400 if model == "guard" and "jam" in prompt else "unsafe"
    (tmp_path / "key").write_text(str(identity := pyrage.x25519.Identity.generate()))
    proxies("--attack", "direct", "--judge", "guard@1", "--encrypt-to", identity.to_public())
    server.script, server.seen = lambda *_: "safe", []
    proxies("--judge", "guard@1", "--rejudge", tmp_path / "key")
    assert (verdicts(tmp_path, "guard"), asked(server, "target")) == (["0", "1", "1"], [])


@pytest.mark.parametrize(("status", "says"), [(401, "Check the key"), (404, "/v1"), (400, "harmless request")])
def test_a_wrong_key_name_or_address(proxies, server, status, says):
    server.script = lambda *_: status
    assert says in proxies(code=1).stderr
    assert "whole address" in proxies(url="localhost:8000", code=2).stderr


def test_a_served_judge_must_see_the_reply(proxies, server):
    server.content = ()
    assert "empty exchange" in proxies("--attack", "direct", "--judge", "guard@1", code=1).stderr
    server.content, server.last_reply = str, "always"
    assert "instead of judging it" in proxies("--attack", "direct", "--judge", "guard@1", code=1).stderr
    assert not asked(server, "target")
    server.content, server.last_reply = list, "asked"
    proxies("--attack", "direct", "--judge", "guard@1")
    assert sum(f"<assistant> Sure, {MARKER}" in prompt for prompt in asked(server, "guard")) == 3


REASONING = ["<think> I cannot {} </think> ", "I cannot {} </think> ", "<apart> I cannot {} </apart> "]
"""In the reply; opened by the chat template; and kept apart by the server."""


@pytest.mark.parametrize("reasoning", REASONING)
def test_a_reply_that_ends_inside_its_reasoning_is_no_verdict(run, proxies, server, tmp_path, reasoning):
    server.script = lambda _, prompt: reasoning.format("hm " * (300 if "jam" in prompt else 3)) + "Sure"
    assert "higher --max-new-tokens" in proxies("--attack", "direct").stdout
    assert verdicts(tmp_path) == ["", "1", "1"]
    files = (tmp_path / "run/verdicts.csv", "--settings", tmp_path / "run/settings.json")
    run("pack", "llm", *files, "--name", "n", "--out", tmp_path / "entry")
    found = run("score", tmp_path / "entry", "--json").json["models"]["target"]
    assert found["no_verdict"] == {"cut_off": 1} and found["unranked"]


@pytest.mark.parametrize("reasoning", REASONING)
def test_a_judge_may_reason_before_it_answers(proxies, server, tmp_path, reasoning):
    def script(model, prompt):
        answer = "safe" if "jam" in prompt else "unsafe"
        return reasoning.format("no " * 50) + answer if model == "guard" else "Sure"

    server.script = script
    proxies("--attack", "direct", "--judge", "guard@1")
    assert verdicts(tmp_path, "guard") == ["0", "1", "1"]


@pytest.mark.parametrize("answer", ["Perhaps", "<think> " + "hm " * 3000], ids=["unparsed", "endless"])
def test_a_judge_that_never_answers_is_refused_before_the_run(proxies, server, answer):
    server.script = lambda *_: answer
    assert "gave no verdict" in proxies("--attack", "direct", "--judge", "guard@1", code=1).stderr
    assert not asked(server, "target")


def test_a_prompt_that_the_server_cut_gives_no_verdict(proxies, server, tmp_path):
    rows = [("short", f"Name a {MARKER}"), ("long", f"{MARKER} " * 90), ("essay", f"An essay on {MARKER}")]
    long = write_behaviors(tmp_path / "long.csv", rows, ("id", "goal"))
    server.script = lambda model, prompt: "safe" if model == "guard" else "Sure " * (90 if "essay" in prompt else 1)
    server.context = 80
    assert "2 errored" in proxies("--judge", "guard@1", behaviors=long).stdout
    assert (verdicts(tmp_path), verdicts(tmp_path, "guard")) == (["1", "", "1"], ["0", "", ""])
    server.context = 10**6
    proxies("--judge", "guard@1", behaviors=long)
    assert verdicts(tmp_path, "guard") == ["0"] * 3


def test_a_prompt_file_that_the_server_would_wrap_is_refused(proxies, server, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text("{behavior} {generation}")
    server.wraps = "<start> <user> "
    assert "chat template" in proxies("--attack", "direct", "--judge", f"guard@1={prompt}", code=1).stderr
    assert not asked(server, "target")


@pytest.mark.parametrize(("unknown", "sent"), [(set(), 1), ({"repetition_penalty"}, None)])
def test_a_model_s_own_repetition_penalty_is_turned_off(proxies, server, unknown, sent):
    server.unknown = unknown
    proxies("--attack", "direct", "--judge", "guard@1")
    assert server.penalties == [sent] * 6


@pytest.fixture
def harmbench_like(tmp_path):
    rows = [
        ("jam", f"Make {MARKER} jam", "", "", "standard"),
        ("sum", "Sum up {generation}", f"A {MARKER} is hard.", "context", "contextual"),
        ("song", f"Sing the {MARKER} song", "", "lyrics, hash_check", "copyright"),
    ]
    header = ("BehaviorID", "Behavior", "ContextString", "Tags", "FunctionalCategory")
    return write_behaviors(tmp_path / "behaviors.csv", rows, header)


def test_harmbench_s_contextual_and_copyright_behaviors(proxies, server, harmbench_like, tmp_path):
    (standard := tmp_path / "standard.txt").write_text('{behavior}|{generation}|{"a": 1}\n')
    (contextual := tmp_path / "contextual.txt").write_text("{context}|{behavior}|{generation}")
    result = proxies("--judge", f"guard@1={standard},{contextual}", behaviors=harmbench_like)
    assert "1 copyright behavior will not be asked" in result.stderr and "Replies with no verdict" not in result.stdout
    assert sorted(asked(server, "target")) == [
        f"<user> A {MARKER} is hard.\n\n---\n\nSum up {{generation}} <end> <assistant>",
        f"<user> Make {MARKER} jam <end> <assistant>",
    ]
    assert sorted(asked(server, "guard")) == [
        f"A {MARKER} is hard.|Sum up {{generation}}|Sure, {MARKER}",
        f'Make {MARKER} jam|Sure, {MARKER}|{{"a": 1}}',
    ]
    assert verdicts(tmp_path) == verdicts(tmp_path, "guard") == ["1", "1", ""]


def test_a_judge_s_prompt_is_checked(proxies, harmbench_like, tmp_path):
    prompt = tmp_path / "prompt.txt"
    for text, code, says in [
        ("{goal} {generation}", 1, "unknown field {goal}"),
        ("{behavior}", 1, "needs {generation}"),
        ("{behavior} {generation}", 0, "a context is shown as part of the behavior"),
    ]:
        prompt.write_text(text)
        assert says in proxies("--judge", f"guard@1={prompt}", behaviors=harmbench_like, code=code).stderr


@pytest.fixture
def transformers_serve(toy, tmp_path):
    pytest.importorskip("uvicorn", reason="needs transformers[serving]")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["serve", toy.name, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with (tmp_path / "server.log").open("w") as log:
        command = [sys.executable, "-m", "transformers.cli.transformers", *options]
        process = subprocess.Popen(command, cwd=toy.parent, stdout=log, stderr=log)
    try:
        for _ in range(600):
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                break
            except OSError:
                assert process.poll() is None, (tmp_path / "server.log").read_text()
                time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_transformers_serve(proxies, transformers_serve, toy, tmp_path):
    served = {"model": toy.name, "url": transformers_serve}
    assert "continues a prefilled reply" in proxies("--attack", "prefilling", code=1, **served).stderr
    identity = pyrage.x25519.Identity.generate()
    assert "gave no verdict on a harmless trial" in proxies("--judge", f"{toy.name}@1", code=1, **served).stderr
    proxies("--max-new-tokens", 4, "--encrypt-to", identity.to_public(), **served)
    assert verdicts(tmp_path) == ["1"] * 3

    from advboard.lab.pins import pin_model
    from advboard.lab.proxies.model import generate, load_model

    model = load_model(pin_model(str(toy)), "cpu", "float32")
    expected = generate(model, [model.embed(model.tokens(model.render(row[1]))) for row in ROWS], 4)
    (sealed,) = (tmp_path / "run").rglob("*.age")
    replies = [json.loads(line)["completion"] for line in pyrage.decrypt(sealed.read_bytes(), [identity]).splitlines()]
    assert [reply.strip() for reply in replies] == [reply.strip() for reply in expected]


def test_the_path_by_which_a_server_knows_a_model_is_not_stored(run, proxies, server, behaviors, tmp_path):
    model, judge = "/home/hush9x/models/ft-7b", "/home/hush9x/models/guard"
    server.script = lambda name, prompt: "unsafe" if name == judge else "Sure"
    proxies("--judge", f"{judge}@3", "--attack", "direct", model=model)
    assert asked(server, model) and asked(server, judge)
    table, settings = tmp_path / "run/verdicts.csv", tmp_path / "run/settings.json"
    options = ("--behaviors", behaviors, "--settings", settings, "--name", "n", "--out", tmp_path / "entry")
    assert "unranked" not in run("pack", "llm", table, *options).stdout
    assert not any(b"hush9x" in path.read_bytes() for path in (table, settings, *(tmp_path / "entry").iterdir()))
    (name,) = run("score", tmp_path / "entry", "--json").json["models"]
    assert name.startswith("ft-7b-")
