"""The track of LLM verdicts, from which the leaderboard computes attack success rates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from validator.errors import Problem
from validator.records.entry import RESULT, Manifest
from validator.suites.model import Suite
from validator.tracks.llm.check import check_llm
from validator.tracks.llm.figures import read_llm_result
from validator.tracks.llm.result import LlmResult, StoredLlmResult
from validator.tracks.llm.score import score_packed
from validator.tracks.llm.section import LlmManifest, llm_section
from validator.tracks.track import Predictions, Track


class LlmTrack(Track[StoredLlmResult, LlmResult]):
    manifest = LlmManifest
    result = StoredLlmResult

    def problems(self, manifest: Manifest, files: Path, sound: list[str], suite: Suite | None) -> list[Problem]:
        """Check the entry's files. They refer to each other, so none is read unless all have the right hash."""
        return check_llm(manifest, files) if len(sound) == len(manifest.files) else []

    def score(self, manifest: Manifest, files: Path, predicted: Predictions | None) -> LlmResult:
        return score_packed(manifest, files)

    def stored(self, figures: LlmResult, manifest: Manifest, **header: Any) -> StoredLlmResult:
        return StoredLlmResult(**dict(figures) | header)

    def figures(
        self, stored: StoredLlmResult, manifest: Manifest, folder: Path, suites: Mapping[str, Suite]
    ) -> LlmResult:
        return read_llm_result(stored, llm_section(manifest), str(folder / RESULT))
