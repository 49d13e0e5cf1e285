"""The JSON Schemas that the site publishes. They are generated from the records' models."""

from functools import cache
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from validator.errors import refusal
from validator.io.jsonio import Json, field_path
from validator.records.entry import MANIFEST, TRACKS, Manifest
from validator.records.migration import upgraded
from validator.records.model import StoredRecord
from validator.suites.model import Suite
from validator.tracks.llm.behaviors import OwnBehaviorSet
from validator.tracks.registry import TRACK, parse_manifest

PUBLISHED: dict[str, type[StoredRecord]] = {
    **{f"submission-{track}": TRACK[track].manifest for track in TRACKS},
    **{f"result-{track}": TRACK[track].result for track in TRACKS},
    "suite": Suite,
    "behaviors": OwnBehaviorSet,
}


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """An optional key is left out when it has no value, so it is never null."""
        if schema.get("default", ...) is None and (inner := schema["schema"])["type"] == "nullable":
            return self.generate_inner(inner["schema"])
        return super().default_schema(schema)

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        """pydantic gives the keys' pattern as `patternProperties`, which lets every other key through."""
        found = super().dict_schema(schema)
        for pattern, values in found.pop("patternProperties", {}).items():
            found |= {"propertyNames": {"pattern": pattern}, "additionalProperties": values}
        return found


@cache
def published_schema(name: str) -> Json:
    schema = PUBLISHED[name].model_json_schema(mode="serialization", schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, **schema, "required": ["format", *schema["required"]]}


def submitted_manifest(document: Any, name: str = MANIFEST) -> Manifest:
    """Parse a submitter's manifest. Other programs will read it, so it must also fit the published schema."""
    manifest = parse_manifest(document, name)
    validator = Draft202012Validator(published_schema(f"submission-{manifest.track}"))
    if error := best_match(validator.iter_errors(upgraded(document, name))):
        where = field_path(tuple(error.absolute_path))
        advice = (
            "is null. Give it a value, or leave it out"
            if error.instance is None
            else f"is wrong: {error.message[:300]}"
        )
        raise refusal("bad-field", f"{name}: {where} {advice}.")
    return manifest
