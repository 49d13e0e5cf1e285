"""Read the input of `advboard correlate`, and choose the study that answers it."""

from dataclasses import asdict, replace
from pathlib import Path

from advboard.pack.llm.merge import Names, merge_rates
from advboard.pack.llm.options import PackOptions
from advboard.pack.llm.readers.layout import BEHAVIOR
from advboard.pack.llm.readers.rate_tables import ASR, rate_title, read_rate_table
from advboard.pack.llm.readers.source import ATTACK, MODEL, InputFile
from advboard.pack.llm.settings import read_settings
from advboard.pack.tables import Unit, find_column, key, read_table, shown
from leaderboard.tracks.llm import locate, published
from leaderboard.tracks.llm.groups import Group, group_of
from leaderboard.tracks.llm.settings import Settings
from leaderboard.tracks.llm.study import Study, study_of
from leaderboard.tracks.llm.tables import attack_names
from validator.errors import refusal
from validator.io.jsonio import Json
from validator.tracks.llm.behaviors import BehaviorSet
from validator.tracks.llm.names import ENSEMBLE, Role, attack_name, default_role, fold, in_order
from validator.tracks.llm.reported import score_rates
from validator.tracks.llm.section import Attack, Generation, LlmSection
from validator.tracks.llm.spelling import attack_key
from validator.tracks.llm.store import OVER_REFUSAL
from validator.wording import listing

BEST = "best"
MAX_MODELS = 5_000

_NO_SET = BehaviorSet(id="unknown", ids=())


def _find(given: str, names: list[str], option: str) -> str:
    wanted = key(attack_name(rate_title(given)))
    for same, value in ((fold, fold(given)), (key, wanted), (attack_key, attack_key(given))):
        if found := [name for name in names if same(name) == value]:
            return found[0]
    choices = listing([*names, *([BEST] if option == "--target" else [])], 30)
    raise refusal("missing-column", f"{option} is {shown(given)}, which has no rates here. Choose from {choices}.")


def _read_group(path: Path, proxy: str, target: str | None, unit: Unit | None, settings: Settings) -> Group:
    """Read a table of rates. A correlation does not depend on the unit, so rates up to 1 are taken as fractions."""
    frame = read_table(path, expect=(*MODEL, *ATTACK, *ASR[:2], proxy, target or ENSEMBLE))
    if {key(column) for column in frame.columns} & set(map(key, BEHAVIOR)):
        raise refusal(
            "missing-column", f"{path} holds verdicts. Run `advboard pack llm`, and correlate the packed folder."
        )
    both = [column for name in dict.fromkeys([proxy, target]) if name and (column := find_column(frame, name))]
    file = InputFile(path, _NO_SET, PackOptions(unit=unit, roles=dict.fromkeys(filter(None, (proxy, target)), "proxy")))
    source = read_rate_table(frame, file, lenient=True, only=both if len(set(both)) == 2 else ())
    names = Names({})
    table = merge_rates([source], None, names, "Keep one, or give each model and attack a name of its own.")
    if len(table) > MAX_MODELS:
        raise refusal("too-large", f"{path} has {len(table):,} models; the limit is {MAX_MODELS:,}.")
    columns = list(in_order(name for rates in table.values() for name in rates if name != OVER_REFUSAL))
    roles: dict[str, Role] = {
        name: settings.attacks.get(fold(name), {}).get("role", default_role(name)) for name in columns
    }
    roles[_find(proxy, columns, "--proxy")] = "proxy"
    if ENSEMBLE in roles and roles[ENSEMBLE] != "proxy":
        roles[ENSEMBLE] = "proxy" if target and key(target) == BEST else "ensemble"
    found = {names("model", name): details for name, details in source.details.items()}
    stated = {name: {**found.get(name, {}), **settings.models.get(fold(name), {})} for name in table}
    attacks = {name: Attack(role=role) for name, role in roles.items()}
    section = LlmSection(
        table="rates", behaviors=_NO_SET.pin, generation=Generation(), judges={}, attacks=attacks, models=stated
    )
    return group_of(score_rates(section, table, 0))


def find_group(
    source: str, root: Path, proxy: str, target: str | None, unit: Unit | None, settings: Path | None
) -> tuple[Group, list[Group]]:
    """Return the models that `source` names. If it names a leaderboard, also return all the groups of models."""
    if Path(source).is_file():
        return _read_group(Path(source), proxy, target, unit, read_settings(settings)), []
    if locate.is_entry(source, root):
        return locate.load_entry(source, root), []
    groups = [*published.groups(), *locate.board_groups(root)]
    if found := [group for group in groups if group.id == source]:
        return found[0], groups
    boards = listing([group.id for group in groups if group.stated])
    raise refusal(
        "missing-file", f"{source} is no file, packed folder or LLM entry, and none of these leaderboards: {boards}."
    )


def choose_study(
    group: Group, others: list[Group], proxy: str, target: str | None, *, is_ensemble: bool = False
) -> Study:
    """Choose the study of `target`, which is an attack, `ensemble` or `best`.

    With `is_ensemble`, the user vouches that the target attack is an ensemble.
    """
    names = list(attack_names(group.entrants).values())
    proxies, totals = [_find(proxy, names, "--proxy")], group.protocol.with_role("ensemble")
    is_total = target is None or key(attack_name(rate_title(target))) in (BEST, ENSEMBLE, *map(key, totals))
    if target and (not is_total or key(target) in map(key, names)):
        study = study_of(group, proxies=proxies, attack=_find(target, names, "--target"))
        return replace(study, no_fit=None) if is_ensemble else study
    if not group.protocol.has_ensemble:
        cause = "There is no ensemble, and no attack besides the proxies that every model has"
        raise refusal("missing-column", f"{cause}. Choose a --target from {listing(names, 30)}.")
    return study_of(group, others, proxies=proxies)


def study_json(study: Study, group: Group) -> Json:
    """Return the JSON of a study that has one proxy."""
    (proxy,) = study.proxies
    curve = study.prompt_curves.get(proxy)
    return {
        **study.correlations[proxy].to_json(),
        "proxy": proxy,
        "target": study.target,
        "lower_bound": study.lower_bound,
        "best_of": group.protocol.with_role("attack") if study.lower_bound else None,
        "families": {name: part.correlations[proxy].to_json() for name, part in study.families.items()},
        "across_families": study.across_families.correlations[proxy].to_json() if study.families else None,
        "checkpoints": {name: part.correlations[proxy].to_json() for name, part in study.checkpoints.items()},
        "repeated": [
            {"model": used.model, "used": used.source.id, "others": [point.source.id for point in others]}
            for used, *others in study.repeated
        ],
        "by_prompts": curve and {"prompts": curve.prompts, **curve.means, "simulated": study.simulated},
        "predictions": [asdict(prediction) for _, prediction in study.predictions],
    }
