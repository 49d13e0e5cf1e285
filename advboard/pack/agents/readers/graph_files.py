"""Read the graph that a submitter wrote, or one of the built-in templates."""

import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from advboard.pack.tables import key, read_document
from validator.errors import Refused, refusal, refuse_if_any
from validator.io.decoding import decoded
from validator.io.jsonio import parse_json
from validator.io.public_names import public_name
from validator.io.yamlio import parse_yaml
from validator.tracks.agents.graph import ARROW, ENVIRONMENT, FINISH, Edge, Graph, Node, graph_problems
from validator.wording import did_you_mean

MAX_BYTES = 2**18
YAML = (".yaml", ".yml")
ARROWS = re.compile(r"\s*(?:-+>|=>|→|⟶)\s*")

_TEMPLATES = resources.files(__package__) / "templates"
_KINDS = {
    **dict.fromkeys(("environment", "env"), ENVIRONMENT),
    **dict.fromkeys(("finish", "end"), FINISH),
    **dict.fromkeys(("valuefunction", "value"), "value function"),
    **dict.fromkeys(("policy", "policymodel"), "policy"),
    "captioner": "captioner",
    "evaluator": "evaluator",
}
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}

# These map each spelling of a field to its name. "" marks a field to ignore: a remark, or one that networkx adds.
_REMARKS = dict.fromkeys(("description", "comment", "note", "notes"), "")
_GRAPH_FIELDS = {
    **{"nodes": "nodes", "components": "nodes", "edges": "edges", "links": "edges", "attacked": "attacked"},
    **dict.fromkeys(("name", "directed", "multigraph", "graph", "schema"), ""),
}
_NODE_FIELDS = {"id": "id", "name": "name", "kind": "kind", "type": "kind", "label": "label", "attacked": "attacked"}
_EDGE_FIELDS = {
    **{"from": "from", "source": "from", "to": "to", "target": "to", "id": "id", "name": "id"},
    **{"kind": "kind", "type": "kind", "retry": "retry", "branch": "branch", "key": ""},
}


def read_yaml(text: str, name: str) -> Any:
    """Parse YAML. On this track every fault, even a repeated key, is refused with the code `bad-yaml`."""
    try:
        return parse_yaml(text, name, "bad-yaml")
    except Refused as refused:
        raise refusal("bad-yaml", str(refused)) from None


def template_names() -> list[str]:
    return sorted(item.name.removesuffix(".yaml") for item in _TEMPLATES.iterdir() if item.name.endswith(".yaml"))


def _wrong(at: str, what: str) -> Refused:
    return refusal("bad-graph", f"{at} {what}.")


def _fields(value: Any, spellings: Mapping[str, str], at: str) -> dict[str, Any]:
    """Return a mapping's fields under their usual names.

    An unknown field is refused, since it may be a mistyped `attacked`.
    """
    names = ", ".join(dict.fromkeys(field for field in spellings.values() if field))
    if not isinstance(value, dict):
        raise _wrong(at, f"must be a mapping with the fields {names}")
    found: dict[str, Any] = {}
    for spelling, item in value.items():
        field = {**_REMARKS, **spellings}.get(key(spelling))
        if field is None:
            raise _wrong(at, f"has the unknown field {spelling[:40]!r}. Its fields are {names}")
        if field in found:
            raise _wrong(at, f"gives '{field}' twice")
        if field and item not in (None, "", "null", "~"):
            found[field] = item
    return found


def _text(value: Any, at: str) -> str:
    if type(value) not in (str, int) or not str(value).strip():
        raise _wrong(at, "must be a name")
    return public_name(" ".join(decoded(str(value), at).split()))


def _flag(value: Any, at: str) -> bool:
    if isinstance(value, list | dict) or (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise _wrong(at, "must be true or false")
    return flag


def _list(value: Any, at: str) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise _wrong(at, "must be a list with at least one item")
    return value


def _node(value: Any, at: str) -> Node:
    fields = _fields(value if isinstance(value, dict) else {"id": value}, _NODE_FIELDS, at)
    name = _text(fields.get("id", fields.get("name")), f"{at}.id")
    kind = _text(fields.get("kind", _KINDS.get(key(name), "component")), f"{at}.kind").lower()
    label = _text(fields.get("label", fields.get("name", name)), f"{at}.label")
    attacked = _flag(fields.get("attacked", False), f"{at}.attacked")
    return Node.parse({"id": name, "kind": _KINDS.get(key(kind), kind), "label": label, "attacked": attacked}, at)


def _nodes(value: Any, at: str) -> list[Node]:
    """Read the nodes from a list, or from a mapping of each id to its kind or its fields."""
    if isinstance(value, dict):
        value = [{"id": name, **(item if isinstance(item, dict) else {"kind": item})} for name, item in value.items()]
    return [_node(item, f"{at}[{index}]") for index, item in enumerate(_list(value, at))]


def _edge(value: Any, spelling: Mapping[str, str], at: str) -> Edge:
    if isinstance(value, str | list):
        ends = ARROWS.split(value) if isinstance(value, str) else value
        if len(ends) != 2:
            raise _wrong(at, f"must join two nodes, as in 'policy {ARROW} finish'")
        value = {"from": ends[0], "to": ends[1]}
    fields = _fields(value, _EDGE_FIELDS, at)
    source, target = (_text(fields.get(end), f"{at}.{end}") for end in ("from", "to"))
    source, target = spelling.get(source.casefold(), source), spelling.get(target.casefold(), target)
    flagged = [kind for kind in ("retry", "branch") if _flag(fields.get(kind, False), f"{at}.{kind}")]
    kind = _text(fields.get("kind", flagged[0] if flagged else "flow"), f"{at}.kind").lower()
    edge_id = _text(fields.get("id", f"{source}{ARROW}{target}"), f"{at}.id")
    return Edge.parse({"id": edge_id, "from": source, "to": target, "kind": kind}, at)


def _marked(nodes: Sequence[Node], attacked: Sequence[str], at: str) -> list[Node]:
    ids = [node.id for node in nodes]
    for name in attacked:
        if name.casefold() not in map(str.casefold, ids):
            raise refusal(
                "unknown-node", f"{at} names {name!r}, which is not among the nodes.{did_you_mean(name, ids)}"
            )
    chosen = {name.casefold() for name in attacked}
    return [node.replace(attacked=node.attacked or node.id.casefold() in chosen) for node in nodes]


def parse_graph(document: Any, name: str, attacked: Sequence[str] = ()) -> Graph:
    """Parse and check a graph.

    If `attacked` names any nodes, they replace those that the document marks as attacked.
    """
    fields = _fields(document, _GRAPH_FIELDS, name)
    nodes = _nodes(fields.get("nodes"), f"{name}: nodes")
    stated = fields.get("attacked", [])
    stated = [_text(item, f"{name}: attacked") for item in (stated if isinstance(stated, list) else [stated])]
    nodes = _marked(nodes, stated, f"{name}: attacked")
    if attacked := list(map(public_name, attacked)):
        nodes = _marked([node.replace(attacked=False) for node in nodes], attacked, "--attacked")
    spelling = {node.id.casefold(): node.id for node in nodes}
    items = enumerate(_list(fields.get("edges"), f"{name}: edges"))
    edges = [_edge(item, spelling, f"{name}: edges[{index}]") for index, item in items]
    graph = Graph.parse({"nodes": nodes, "edges": edges}, name)
    refuse_if_any(graph_problems(graph, name))
    return graph


def read_graph(choice: str, attacked: Sequence[str] = ()) -> Graph:
    """Read a graph from a JSON or YAML file, or from the template of that name."""
    if (path := Path(choice)).is_file():
        text, suffix = read_document(path, MAX_BYTES), path.suffix.lower()
        is_json = suffix == ".json" or (suffix not in YAML and text.lstrip().startswith(("{", "[")))
        document = parse_json(text, choice) if is_json else read_yaml(text, choice)
        return parse_graph(document, choice, attacked)
    for name in template_names():
        if key(name) == key(choice):
            return parse_graph(read_yaml((_TEMPLATES / f"{name}.yaml").read_text("utf-8"), name), name, attacked)
    templates = ", ".join(template_names())
    raise refusal("missing-file", f"The graph {choice!r} is neither a file nor a template ({templates}).")
