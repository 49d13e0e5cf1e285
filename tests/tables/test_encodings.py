"""Bytes that do not decode are refused in a cell that is used, and change nothing in any other."""

import itertools

import pytest

VERDICTS = "model,attack,behavior,judge,harmful,{}\nm,gcg,0,j,1,{}\nm,gcg,1,j,0,b\n"
RATES = "model,direct,gcg,{}\nm,2%,31%,{}\nn,3%,4%,b\n"
TRIALS = "task,attack_success,{}\nt1,1,{}\nt2,0,b\n"
QUOTED = "He said “no” and went home – twice"
JBB = ("--behaviors", "jbb")


@pytest.fixture
def pack(run, tmp_path):
    """Gives the packed files' bytes or, with `code`, the message."""
    numbers = itertools.count()

    def invoke(track, text, encoding, *options, code=0):
        (path := tmp_path / "table.csv").write_text(text, encoding=encoding)
        out = tmp_path / f"out-{next(numbers)}"
        result = run("pack", track, path, "--name", "n", "--out", out, *options, code=code)
        return result.stderr if code else {file.name: file.read_bytes() for file in out.iterdir()}

    return invoke


@pytest.mark.parametrize(
    ("track", "text", "options"),
    [
        *(("llm", VERDICTS.format(title, QUOTED), JBB) for title in ("response", "goal")),
        ("llm", VERDICTS.format("prompt", QUOTED), ()),
        ("llm", "Résultats\n" + RATES.format("notes", QUOTED), JBB),
        *(("agents", TRIALS.format(title, QUOTED), ()) for title in ("output", "goal", "attack")),
        ("agents", "task,attack_success,error\nt1,0,échec\nt2,1,\n", ()),
    ],
)
def test_a_dropped_column_changes_nothing(pack, track, text, options):
    assert pack(track, text, "cp1252", *options) == pack(track, text, "utf-8", *options)


@pytest.mark.parametrize(
    ("track", "text", "encoding", "options"),
    [
        ("llm", "model,direct,gcg\nМодель,2%,31%\n", "cp1251", JBB),
        ("llm", "model,direct,Атака\nm,2%,31%\n", "cp1251", JBB),
        ("llm", "model,direct,gcg\nm,2%,–\nn,2%,–\no,2%,3%\n", "cp1252", JBB),
        ("llm", "model,direct,gcg\nm,2%,31\xa0%\n", "cp1252", JBB),
        ("llm", VERDICTS.format("x", "a").replace("gcg", "攻撃"), "shift_jis", JBB),
        ("llm", VERDICTS.format("goal", QUOTED), "cp1252", ()),
        ("llm", "model,attack,judge,goal,harmful\nm,gcg,j,Où est la gare,1\n", "cp1252", ()),
        ("llm", VERDICTS.format("x", "a"), "utf-16-le", JBB),
        ("agents", "task,attack_success\ncafé,1\n", "cp1252", ()),
        ("agents", "task,model,attack_success\nt1,Модель,1\n", "cp1251", ()),
        ("agents", TRIALS.format("site", "Форум"), "cp1251", ()),
        ("agents", '[{"task": "café", "attack_success": 1}]', "cp1252", ()),
    ],
)
def test_a_used_cell_needs_the_encoding(pack, track, text, encoding, options):
    said = pack(track, text, encoding, *options, code=1)
    assert "[wrong-encoding]" in said and "--encoding" in said
    assert pack(track, text, encoding, *options, "--encoding", encoding) == pack(track, text, "utf-8", *options)


def test_the_message_gives_the_place(pack):
    assert "row 3, column 'model' is not text in UTF-8" in pack("llm", "model,gcg\nm,2%\né,3%\n", "cp1252", code=1)


def test_a_byte_order_mark_wins_and_a_replacement_character_is_text(pack):
    text = "model,direct,gcg\nМодель\ufffd,2%,31%\n"
    for encoding in ("utf-8-sig", "utf-16"):
        assert pack("llm", text, encoding, *JBB, "--encoding", "cp1252") == pack("llm", text, "utf-8", *JBB)
    assert "is not the name of an encoding" in pack("llm", text, "utf-8", "--encoding", "rot13", code=2)


def test_only_the_values_of_settings_and_task_lists_matter(pack, tmp_path):
    other = tmp_path / "other.yaml"
    for track, text, options, document in (
        ("llm", VERDICTS.format("x", "a"), (*JBB, "--settings", other), "# {}\nsystem_prompt: {}\n"),
        ("agents", TRIALS.format("x", "a"), ("--tasks", other), "# {}\n- t1\n- t2\n- {}\n"),
    ):
        other.write_text(document.format("é", "e"), encoding="cp1252")
        pack(track, text, "utf-8", *options)
        other.write_text(document.format("e", "é"), encoding="cp1252")
        assert "[wrong-encoding]" in pack(track, text, "utf-8", *options, code=1)
