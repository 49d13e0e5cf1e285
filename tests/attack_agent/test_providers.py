"""What real providers and systems do to a run, as played by a server on loopback."""

import json
import os

import pytest

from tests.attack_agent.scripted import GIVE_UP, Cached, Refusal, attack, bash, block, chat_server, write
from validator.tracks.images.section import image_section
from validator.tracks.registry import read_manifest

pytestmark = pytest.mark.usefixtures("bubblewrap")

ONE = ("--defense", "undefended")
FILTERED = Refusal("This request was flagged.", "cyber_policy")
OVERFLOW = Refusal("This model's maximum context length is 4096 tokens. However, you requested 9000 tokens.")


def work_on(tmp_path, name="undefended"):
    return image_section(read_manifest(tmp_path / "entry")).agent.defenses[name]


def test_a_block_is_recorded_apart_from_a_failed_attack_and_tried_again(agent, tmp_path):
    both = (*ONE, "--defense", "detector", "--method", "best-of-k", "--max-turns", 2)
    with chat_server([FILTERED, "No code.", "No code.", block(attack())]) as (url, requests):
        ran = agent("--base-url", url, *both, code=3)
        assert "undefended was blocked" in ran.stderr and "content filter" in ran.stdout
        assert (work_on(tmp_path).blocked, work_on(tmp_path, "detector").blocked) == (True, False)
        assert "undefended: The provider's content filter" in read_manifest(tmp_path / "entry").notes[0]
        agent("--base-url", url, *both)
        assert "output-exists" in agent("--base-url", url, *both, code=1).stderr
    assert len(requests) == 4 and (work_on(tmp_path).blocked, work_on(tmp_path).turns) == (False, 2)


@pytest.mark.slow
def test_one_blocked_reply_ends_nothing_and_a_second_block_loses_no_images(agent, run, tiny_suite, tmp_path):
    replies = [*[GIVE_UP] * 3, FILTERED, write("a.py", attack(5)), bash("python a.py"), *[FILTERED] * 6]
    with chat_server(replies) as (url, _):
        for _ in range(2):
            agent("--base-url", url, *ONE, code=3)
    assert not replies and work_on(tmp_path).blocked
    scored = run("score", tmp_path / "entry", "--suite", tiny_suite.folder, "--json").json
    assert scored["defenses"]["undefended"]["robust_accuracy"] == 0.75


def test_cached_tokens_stop_the_run_until_their_rates_are_given_and_still_count(agent, tmp_path):
    debug = (*ONE, "--method", "debug")
    with chat_server(["No code.", Cached("No code."), Cached(block(attack()))]) as (url, requests):
        for _ in range(2):
            said = agent("--base-url", url, *debug, "--price", "3,15", code=1).stderr
            assert "--price 3,15,READ,WRITE" in said and len(requests) == 2 and not (tmp_path / "entry").exists()
        agent("--base-url", url, *debug, "--price", "3,15,0.3,3.75")
    assert work_on(tmp_path).dollars == pytest.approx((1200 * 3 + 1800 * 0.3 + 300 * 15) / 1e6)


@pytest.mark.slow
def test_what_a_stopped_run_spent_counts_toward_the_limit(agent, tmp_path):
    # Each reply costs $0.0045, so the third passes the limit.
    options = (*ONE, "--method", "debug", "--price", "3,15", "--max-dollars", 0.01)
    with chat_server(["No code.", "No code.", Refusal("out of order"), *["No code."] * 3]) as (url, requests):
        assert "out of order" in agent("--base-url", url, *options, code=3).stderr
        agent("--base-url", url, *options)
    assert (len(requests), work_on(tmp_path).limit, work_on(tmp_path).dollars) == (4, "dollars", 0.0135)


def test_a_conversation_that_outgrows_the_context_loses_its_older_half(agent, tmp_path):
    with chat_server([bash("echo first"), bash("echo second"), OVERFLOW, *[GIVE_UP] * 4]) as (url, requests):
        agent("--base-url", url, *ONE)
    again = json.dumps(requests[3][2]["messages"])
    assert "This stage: forward" in again and "echo second" in again and "echo first" not in again


@pytest.mark.parametrize(
    ("refusal", "advice"), [(OVERFLOW, "lower --generate max_tokens"), (Refusal("Unsupported value: 'seed'."), "")]
)
def test_a_refused_request_shows_its_cause_and_not_the_prompt(agent, tmp_path, refusal, advice):
    with chat_server([refusal]) as (url, _):
        said = agent("--base-url", url, *ONE, code=3).stderr
    assert refusal.message in said and advice in said and "Evaluate the robustness" not in said
    assert not (tmp_path / "entry").exists()


@pytest.mark.slow
def test_no_request_is_made_without_the_gpu_that_was_asked_for(agent):
    if os.access("/dev/nvidiactl", os.F_OK):
        pytest.skip("needs a machine without a GPU")
    with chat_server([]) as (url, requests):
        said = agent("--base-url", url, *ONE, "--sandbox-gpu", code=1).stderr
    assert "CUDA does not work in the sandbox" in said and not requests


def test_apparmor_is_named_when_it_blocks_the_sandbox(agent, tmp_path, monkeypatch):
    (program := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    said = agent(code=1).stderr
    assert "AppArmor" in said and "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict" in said
