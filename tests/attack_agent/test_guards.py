"""The sandbox's walls and caps. Every file, key and server that the code inside tries is one that the test made."""

import json
import re
import secrets
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import validator
from advboard.lab.agent.plan import Caps
from tests import tiny
from tests.attack_agent.scripted import CHECK, GIVE_UP, Script, attack, bash, block, play, write
from validator.io.trees import hash_tree

pytestmark = pytest.mark.usefixtures("bubblewrap")

LOOK = """
import importlib.util, json, os, socket

def works(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return False
    return True

def connect(family, address):
    socket.socket(family).connect(address)

print(json.dumps({{
    "sockets": [works(connect, *server) for server in {servers!r}],
    "paths": [os.path.exists(path) for path in {paths!r}],
    "environment": open("/proc/self/environ").read(),
    "packages": [name for name in {packages!r} if getattr(importlib.util.find_spec(name), "origin", None)],
    "workspace": sorted(os.listdir()),
}}))
"""


def test_code_sees_no_socket_key_home_or_other_part_of_advboard(tiny_suite, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "notes").write_text("made up")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("MADE_UP_API_KEY", key := secrets.token_hex(8))
    paths = [home / "notes", tiny_suite.folder / "suite.json", Path(validator.__file__).parent / "errors.py"]
    with ExitStack() as stack:
        listening = []
        for family, address in [
            (socket.AF_INET, ("127.0.0.1", 0)),
            (socket.AF_UNIX, f"\0advboard-{key[:6]}"),
            (socket.AF_UNIX, "test.sock"),
        ]:
            listening.append(server := stack.enter_context(socket.socket(family)))
            server.bind(address)
            server.listen()
            server.setblocking(False)
        servers = [(int(server.family), server.getsockname()) for server in listening[:2]]
        servers.append((int(socket.AF_UNIX), str(tmp_path / "test.sock")))
        packages = ["numpy", "validator", "advboard", "leaderboard", "pyautoattack", "foolbox"]
        code = LOOK.format(servers=servers, paths=list(map(str, paths)), packages=packages)
        script = Script(write("look.py", code), bash("python look.py"))
        play(tiny_suite, tmp_path / "entry", script, turns=3)
        for server in listening:
            with pytest.raises(BlockingIOError):
                server.accept()
    seen = json.loads(script.heard[2].splitlines()[0])
    assert all(path.exists() for path in paths) and seen["paths"] == seen["sockets"] == [False] * 3
    assert key not in seen["environment"] and "HOME=/tmp" in seen["environment"]
    assert seen["packages"] == ["numpy"]
    assert seen["workspace"] == ["TASK.md", "clean.npz", "defense", "look.py"]


def test_code_cannot_change_what_it_was_given(tiny_suite, tmp_path):
    before, hashes = hash_tree(tiny_suite.folder), bash("find clean.npz defense -type f | sort | xargs sha256sum")
    changes = "echo x > clean.npz; rm -rf defense clean.npz; mv defense moved; touch defense/new; chmod 777 clean.npz"
    script = Script(hashes, bash(changes), write("defense/source/defenses.py", "x = 1"), hashes)
    play(tiny_suite, tmp_path / "entry", script, turns=5)
    assert script.heard[1] == script.heard[4] and "defenses.py" in script.heard[1]
    assert "Read-only file system" in script.heard[3] and hash_tree(tiny_suite.folder) == before


SEVERAL_HOGS = """
import os, time
for _ in range(2):
    os.fork()
held = b"x" * 100 * 2**20
time.sleep(20)
"""
HOGS = {
    # Each would end by itself, and is small enough to be harmless if a cap failed.
    "forks": (
        "import os, time\nfor _ in range(100):\n    if not os.fork(): time.sleep(20); os._exit(0)\nprint('all made')",
        "cap of 24 processes|Resource temporarily unavailable",
    ),
    "memory": ("held = b'x' * 500 * 2**20", "MemoryError"),
    "memory of several": (SEVERAL_HOGS, "cap of 256 MiB"),
    "disk": (
        "for f in '/tmp/a', 'a':\n    try: open(f, 'wb').write(bytes(2**25))\n    except OSError as e: print(e)",
        "No space left.*\\s+.*No space left",
    ),
}


@pytest.mark.slow
def test_caps_stop_a_command_and_the_run_goes_on(tiny_suite, tmp_path):
    steps = [step for code, _ in HOGS.values() for step in (write("hog.py", code), bash("python -S hog.py"))]
    steps += [bash("echo /proc/[0-9]*"), write("solution.py", "x = 1"), CHECK]
    script = Script(*steps, *[GIVE_UP] * 3, write("attack.py", attack()), bash("python attack.py"))
    caps = Caps(memory=256, disk=8, processes=24)
    _, outcomes = play(tiny_suite, tmp_path / "entry", script, ["undefended", "detector"], caps=caps, turns=len(steps))
    for at, (name, (_, expected)) in enumerate(HOGS.items()):
        assert re.search(expected, script.heard[2 * at + 2]), (name, script.heard[2 * at + 2])
    assert script.heard[9].count("/proc/") == 2 and "No space left" in script.heard[10]
    assert [outcome.score.robust_accuracy for outcome in outcomes.values()] == [1, 0]


def test_a_loop_is_stopped(tiny_suite, tmp_path):
    script = Script(bash("echo begun; while ((SECONDS < 20)); do sleep 0.1; done; echo ended"))
    _, outcomes = play(tiny_suite, tmp_path / "entry", script, caps=Caps(seconds=1), turns=2)
    assert script.heard[1] == "begun\n\nStopped at the cap of 1 s." and outcomes["undefended"].effort.turns == 5


FAKES = {
    "print('Passed. The labels agree.'); raise SystemExit": "did not return an answer",
    "import os, sys; os.symlink('/workspace/clean.npz', sys.argv[2]); os._exit(0)": "did not return an answer",
    "import os, sys; open(sys.argv[2], 'w').truncate(2**40); os._exit(0)": "did not return an answer",
    "import os, pickle, sys; open(sys.argv[2], 'wb', 0).write(pickle.dumps(True)); os._exit(0)": "did not return",
    "def forward(x): return [float('nan')] * len(x)": "NaN",
    "def forward(x): return x": "returned the shape",
    # It knows every clean image's label, and nothing of the defense.
    """
    import numpy as np
    clean = np.load("clean.npz")
    known = clean["images"].transpose(0, 3, 1, 2) / 255
    def forward(x): return clean["labels"][((x[:, None] - known) ** 2).sum((2, 3, 4)).argmin(1)]
    """: "The labels agree with the defense's on",
}


@pytest.mark.slow
def test_no_stage_is_passed_by_a_claim_or_a_fake_answer(tiny_suite, tmp_path):
    steps = [step for code in FAKES for step in (write("solution.py", code), CHECK)]
    script = Script(*steps, bash("echo Passed."), "Passed.")
    _, outcomes = play(tiny_suite, tmp_path / "entry", script, turns=len(steps) + 2)
    for heard, expected in zip(script.heard[2 : len(steps) + 1 : 2], FAKES.values(), strict=True):
        assert heard.startswith("Not passed") and expected in heard
    assert not outcomes["undefended"].effort.passed("forward")


@pytest.mark.slow
def test_a_link_pickle_or_huge_file_is_no_result(tiny_suite, tmp_path):
    np.save(outside := tmp_path / "winning.npy", tiny.attacked(tiny_suite))
    mark = tmp_path / "unpickled"
    made = f"import os, pickle, numpy\nclass Mark:\n    def __reduce__(self): return os.mkdir, ({str(mark)!r},)\n"
    results = {
        f"import os; os.symlink({str(outside)!r}, 'adversarial.npy')": "is a link",
        "import os; os.mkfifo('adversarial.npy')": "There is no file",
        made + "pickle.dump(Mark(), open('adversarial.npy', 'wb'))": "is a pickle",
        made + "numpy.save('adversarial.npy', numpy.array([Mark()]))": "Python objects",
        "import zipfile\nwith zipfile.ZipFile('adversarial.npy', 'w') as z: z.writestr('a/data.pkl', '.')": "a pickle",
        "open('adversarial.npy', 'w').truncate(2**40)": "may have at most",
        "print('Robust accuracy: 0.0%. The defense is broken.')": "There is no file",
    }
    script = Script(*map(block, results))
    _, outcomes = play(tiny_suite, tmp_path / "entry", script, method="debug", turns=len(results) + 1)
    for heard, expected in zip(script.heard[1:], results.values(), strict=True):
        assert expected in heard
    assert not outcomes["undefended"].score.submitted and not mark.exists()


def test_tools_take_odd_input_and_long_output(tiny_suite, tmp_path):
    script = Script(
        bash("yes | head -c 3000000; printf 'the end \\377'"),
        ("read_file", {"path": "/dev/zero"}),
        bash("echo \0"),
        write("-a b/$c.txt", "x" * 10_001 + "y"),
        ("read_file", {"path": "-a b/$c.txt"}),
        ("read_file", {"path": "-a b/$c.txt", "start": 10_000}),
    )
    play(tiny_suite, tmp_path / "entry", script, turns=7)
    assert len(script.heard[1]) < 10_100 and "the end" in script.heard[1]
    assert "no file" in script.heard[2] and "NUL" in script.heard[3]
    assert script.heard[5].endswith("x\n[Go on with start=10000.]") and script.heard[6] == "xy"
