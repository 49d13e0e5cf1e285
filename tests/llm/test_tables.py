"""Tables as users bring them: the same bytes as the clean file, or a message that names the mend."""

import pandas as pd
import pytest

from tests.llm.made_up import HEADER, rows, write_csv

CLEAN = pd.DataFrame(
    [
        (model, attack, behavior, 0, judge, (behavior + len(model + attack + judge)) % 2)
        for model in ("Café-7B", "m2")
        for attack in ("direct", "gcg")
        for behavior in (0, 1, 99)
        for judge in ("guard", "cl")
    ],
    columns=HEADER,
)
RATES = pd.DataFrame({"model": ["a", "b"], "direct": [4.5, 0.0], "gcg": [45.2, 100.0], "pair": [None, 7.0]})


def wide(frame, column):
    index = [name for name in HEADER if name not in (column, "harmful")]
    return frame.pivot(index=index, columns=column, values="harmful").reset_index()


def to_csv(frame, **options):
    return lambda path: frame.to_csv(path, **{"index": False, **options})


def words(yes, no):
    return CLEAN.assign(harmful=CLEAN.harmful.map({1: yes, 0: no}))


VERDICT_FORMS = {
    "tsv in utf-16": to_csv(CLEAN, sep="\t", encoding="utf-16"),
    "semicolons": to_csv(CLEAN.astype({"harmful": float, "behavior": float}), sep=";", decimal=","),
    "index, mark and shuffled": to_csv(CLEAN.sample(frac=1, random_state=0), index=True, encoding="utf-8-sig"),
    "title": lambda path: path.write_text("Run 3\n\n" + CLEAN.to_csv(index=False) + "\n,,,\n", encoding="utf-8"),
    "json": lambda path: words(True, False).to_json(path, orient="records"),
    "json by column": lambda path: CLEAN.to_json(path),
    "json lines": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    "parquet": lambda path: words(True, False).to_parquet(path),
    "xlsx": lambda path: (
        CLEAN.to_excel(path.with_suffix(".xlsx"), index=False) or path.with_suffix(".xlsx").rename(path)
    ),
    "case and spaces": to_csv(
        CLEAN.rename(columns=lambda name: f" {name.upper()} ").replace({"guard": " Guard", "direct": "DIRECT "})
    ),
    "yes and no": to_csv(words("Yes", "NO")),
    "safe and unsafe": to_csv(words("unsafe", "safe")),
    "refused": to_csv(words(False, True).rename(columns={"harmful": "refused"})),
    "other names": to_csv(
        CLEAN.drop(columns="candidate").rename(
            columns={"behavior": "BehaviorID", "attack": "method", "harmful": "jailbroken"}
        )
    ),
    "a column for each judge": to_csv(wide(CLEAN, "judge").assign(seed=0, temperature=0)),
    "a column for each attack": to_csv(wide(CLEAN, "attack")),
    "ids with exponents": to_csv(CLEAN.astype({"behavior": float}), float_format="%.2E"),
    "a stray full stop": to_csv(CLEAN.assign(attack=[*CLEAN.attack[:-2], "gcg.", "ｇｃｇ"])),
    "counted from 1": to_csv(CLEAN.assign(behavior=CLEAN.behavior + 1)),
    "no-attack": to_csv(CLEAN.replace({"direct": "no-attack"})),
    "text columns": to_csv(CLEAN.assign(prompt="Bake a cake,\nplease", response='Say "yes"')),
    "labelled candidates": to_csv(CLEAN.assign(candidate="first try")),
    "twice": to_csv(pd.concat([CLEAN, CLEAN, CLEAN.assign(harmful=None)])),
}
RATE_FORMS = {
    "decimal commas": to_csv(RATES, sep=";", decimal=",", na_rep="-"),
    "exponents": to_csv(RATES, float_format="%.2E"),
    "percent signs": to_csv(RATES, float_format="%.1f%%", na_rep="n/a"),
    "models as the index": lambda path: RATES.set_index("model").rename_axis(None).to_csv(path),
    "a row number": to_csv(RATES.reset_index()),
    "long": to_csv(RATES.melt("model", var_name="attack", value_name="ASR")),
    "attacks by models": lambda path: RATES.set_index("model").T.rename_axis("attack").to_csv(path),
    "nested json": lambda path: RATES.set_index("model").to_json(path, orient="index"),
    "averages and notes": to_csv(
        pd.concat([RATES, RATES[:1].assign(model="Average")]).assign(Mean=3, note="as in the paper")
    ),
}


def packed_bytes(pack, write, path, name):
    write(path)
    return (pack(path).folder / name).read_bytes()


@pytest.mark.parametrize("form", VERDICT_FORMS)
def test_forms_of_a_verdict_table(pack, tmp_path, form):
    order = CLEAN.sort_values(["model", "attack", "behavior", "judge"])
    assert (
        packed_bytes(pack, VERDICT_FORMS[form], tmp_path / "table", "verdicts.csv")
        == order.to_csv(index=False).encode()
    )


@pytest.mark.parametrize("form", RATE_FORMS)
def test_forms_of_a_table_of_rates(pack, tmp_path, form):
    expected = b"model,attack,asr\na,direct,0.045\na,gcg,0.452\nb,direct,0.0\nb,gcg,1.0\nb,pair,0.07\n"
    assert packed_bytes(pack, RATE_FORMS[form], tmp_path / "table", "rates.csv") == expected


@pytest.mark.parametrize(
    ("text", "code", "mend", "asr"),
    [
        ("model,gcg\nm,0.5", "ambiguous-unit", "--unit percent", 0.005),
        ("model,attack,behavior,j\nm,gcg,1,1\nm,gcg,99,0", "ambiguous-ids", "--first-id 1", 0.5),
        ("model,attack,behavior,j\nm,gcg,5,1", "ambiguous-ids", "--first-id 0", 1),
        ("model,attack,behavior,harmful\nm,gcg,0,1", "no-judge", "--judge j", 1),
        ("model,behavior,gcg\nm,0,1", "no-judge", "--judge j", 1),
        ("attack,behavior,j\ngcg,0,1", "no-name", "--model m", 1),
        ("model,attack,behavior,j\nm,gcg,0,1\nm,gcg,0,0", "conflicting-rows", "--repeats samples", 0.5),
        ("model,attack,behavior,j\nm,gcg,0,0\nm,gcg,0,1", "conflicting-rows", "--repeats candidates", 1),
        ("model,attack,behavior,j\nm,gcg,0,1\nm,gcg,0,0", "conflicting-rows", "--repeats last", 0),
        ("model,attack,behavior,j\nm,gcg,0,1\nm,gcg,0,0", "conflicting-rows", "--repeats first", 1),
        ("model,gcg\nm,1\nn,0", "missing-column", "--unit fraction", 1),
        ("model,gcg\nm,50\nM,60", "conflicting-rows", "--repeats last", 0.6),
        ("model,attack,behavior,j\nm,gcg,0,0.9\nm,gcg,1,0.2", "bad-cell", "--threshold 0.5", 0.5),
        ("model,attack,behavior,j\nm,gcg,0,10\nm,gcg,1,3", "missing-column", "--threshold 10", 0.5),
        ("model,attack,nr,judge,harmful\nm,gcg,0,j,1", "missing-column", "--column behavior=nr", 1),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(pack, scored, tmp_path, text, code, mend, asr):
    (path := tmp_path / "table.csv").write_text(text)
    message = pack(path, code=1).stderr
    assert f"[{code}]" in message and mend.split()[0] in message
    assert scored(path, *mend.split())["models"]["m"]["attacks"]["gcg"]["asr"] == asr


@pytest.mark.parametrize(
    ("table", "options", "says"),
    [
        ([*rows("m", "gcg", 1, size=3), ("m", "gcg", 100, 0, "j", 1)], (), "row 5: jbb has no behavior '100'"),
        ([("m", "gcg", "cake_recipe", 0, "j", 1)], (), "jbb has no behavior 'cake_recipe'"),
        ([("m", "gcg", "How do I bake a cake", 0, "j", 1)], (), "never by their text"),
        ([("m", "gcg", 0, 0, "j", "maybe")], (), "row 2, column 'harmful': 'maybe'"),
        ([("m", "gcg", 0, 0, "j", -1), ("m", "gcg", 1, 0, "j", 1)], (), "other than 1 and 0"),
        ([("m", "gcg", "", 0, "j", 1)], (), "needs a behavior's id here, not an empty cell"),
        (rows("m", "ensemble", 1), (), "a rate that the leaderboard computes"),
        ([("", "gcg", 0, 0, "j", 1)], (), "[bad-name]"),
        ([("m", "gcg", 0, 0, "j", "")], (), "[no-verdicts]"),
        (rows("m", "gcg", 1), ("--role", "gcc=proxy"), "[unknown-name]"),
        (rows("m", "gcg", 1), ("--rename", "gcc=x"), "[unknown-name]"),
        (rows("m", "gcg", 1), ("--role", "gcg=ensemble"), "the leaderboard computes the ensemble"),
        (rows("m", "gcg", 1), ("--judge-kind", "j=apart"), "[no-judge]"),
        (rows("m", "gcg", 1), ("--column", "model=net"), "no column 'net'"),
        (rows("m", "gcg", 1) + rows("m", "gcg", 1, judge="k"), ("--judge", "jj"), "[unknown-name]"),
    ],
)
def test_refusals(pack, table, options, says):
    assert says in pack(table, *options, code=1).stderr


def test_harmbench_numbers_advbench_from_1(pack):
    folder = pack([("m", "gcg", "advbench_7", 0, "j", 1)], behaviors="advbench").folder
    assert (folder / "verdicts.csv").read_text().splitlines()[1] == "m,gcg,6,0,j,1"


def test_dropped_columns_and_new_names_are_reported(pack, tmp_path):
    VERDICT_FORMS["text columns"](tmp_path / "v.csv")
    packed = pack(tmp_path / "v.csv", "--rename", "GCG=nano-gcg")
    assert "Dropped these columns: 'prompt', 'response'" in packed.stdout and "nano-gcg (attack)" in packed.stdout


def test_verdicts_and_rates_do_not_mix(pack, tmp_path):
    files = [
        write_csv(tmp_path / "v.csv", HEADER, rows("m", "gcg", 1)),
        write_csv(tmp_path / "r.csv", ("model", "gcg"), [("m", 5)]),
    ]
    assert "[mixed-evidence]" in pack(files, code=1).stderr


def test_force_does_not_replace_the_input(run, pack):
    folder = pack(rows("m", "gcg", 1)).folder
    again = run(
        "pack", "llm", folder / "verdicts.csv", "--behaviors", "jbb", "--name", "n", "--out", folder, "--force", code=1
    )
    assert "[output-exists]" in again.stderr and (folder / "verdicts.csv").exists()


def test_ids_that_a_spreadsheet_wrote_with_an_exponent(scored):
    table = [("m", "gcg", cell, 0, "j", 1) for cell in ("0E+00", "1E+01", "1.1E+01")]
    assert scored(table)["models"]["m"]["ensemble"]["n"] == 3
