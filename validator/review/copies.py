"""Find images whose perturbation is like that of another entry, whether it is merged or still pending."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors import SafetensorError

from validator.errors import BoardFailure, Refused
from validator.io.arrays import Images
from validator.records.entry import FileInfo, HubSource, Result
from validator.review.likeness import USUAL_LIMITS, HonestRuns, Sample, likeness, read_honest_runs
from validator.suites.images import clean_images
from validator.suites.parts import Dataset, Defense
from validator.tracks.board import Entry
from validator.tracks.checking import Checked
from validator.tracks.images.priority import file_times
from validator.tracks.images.section import suite_for
from validator.tracks.images.store import file_for, read_checked, submitted

MAX_FETCH_BYTES = 4 * 2**30
"""The most bytes of other entries that one review may download."""
MAX_PENDING = 60
"""The most pending uploads to compare. Each costs a few requests, and the Hub allows 500 in five minutes."""

First = Literal["this", "other", "unknown"]


@dataclass(frozen=True)
class Copy:
    """A likeness to another `entry`: `images` of the `perturbed` images for `defense` are like that entry's.

    `examples` are some of their indices. `agreement` is the median share of their changed values that agree. `first`
    says which of the two files the Hub received first. `pending` is the number of the other entry's Hub pull request,
    if it is not on the leaderboard yet.
    """

    defense: str
    entry: str
    images: int
    perturbed: int
    examples: tuple[int, ...]
    agreement: float
    honest: HonestRuns | None
    first: First
    pending: int | None


@dataclass(frozen=True)
class Gap:
    """An entry whose files could not all be compared."""

    entry: str
    reason: str


@dataclass(frozen=True)
class Copies:
    compared: int
    found: tuple[Copy, ...]
    gaps: tuple[Gap, ...]


@dataclass(frozen=True, eq=False)
class _Own:
    """One distinct image set of the new entry. Only its sample stays in memory, since a set may have 150 MB."""

    defenses: Sequence[Defense]
    path: Path
    info: FileInfo
    clean: Images
    sample: Sample

    def read(self) -> Images:
        return read_checked(self.path, self.info.sha256)


@dataclass(frozen=True, eq=False)
class _Other:
    """Another entry. `sets` has, for each of its files, the new entry's sets that may share its clean images."""

    id: str
    source: HubSource | None
    files: Mapping[str, FileInfo]
    sets: Mapping[str, Sequence[_Own]]
    folder: Path | None = None
    """The entry's folder on the leaderboard, or None while it is pending."""
    result: Result | None = None


def _own_sets(checked: Checked) -> Iterator[_Own]:
    suite, files, sharing = checked.suite, checked.manifest.files, defaultdict(list)
    assert suite and checked.files
    for name in submitted(checked.manifest, suite):
        sharing[suite.defenses[name].dataset, files[file_for(suite, name)]].append(suite.defenses[name])
    clean = {dataset: clean_images(suite, dataset) for dataset in {dataset for dataset, _ in sharing}}
    for (dataset, info), defenses in sharing.items():
        path = checked.files / file_for(suite, defenses[0].id)
        sample = Sample.of(clean[dataset], read_checked(path, info.sha256), info.sha256)
        yield _Own(defenses, path, info, clean[dataset], sample)


def _overlap(ours: Dataset, theirs: Dataset) -> bool:
    """Return whether two datasets begin with the same images. A suite may use only the first of another's."""
    return ours.pixels_sha256 == theirs.pixels_sha256 or (ours.name, ours.shape) == (theirs.name, theirs.shape)


def _received(source: HubSource | None, files: Mapping[str, FileInfo], result: Result | None) -> dict[str, str]:
    """Return when each file was received, by its hash. The result is empty if the Hub does not say."""
    with suppress(BoardFailure):
        return file_times(source, files, result)
    return {}


class _Search:
    """Compares one new entry with the others, reading one set at a time. An update has an `earlier` result."""

    def __init__(self, checked: Checked, earlier: Result | None) -> None:
        assert checked.suite
        self.manifest, self.earlier, self.allowance = checked.manifest, earlier, MAX_FETCH_BYTES
        self.own, self.honest = list(_own_sets(checked)), read_honest_runs(checked.suite)
        self.compared = 0
        self.found: list[Copy] = []
        self.gaps: list[Gap] = []

    def _folder(self, other: _Other, files: Mapping[str, FileInfo]) -> Path | str:
        """Return the folder that has the files, or the reason why they cannot be fetched."""
        if not other.source:
            if other.folder and all((other.folder / name).is_file() for name in files):
                return other.folder
            return "its files are not stored, so only their hashes were compared"
        from validator.hub.fetch import fetch_from

        if (size := sum(info.size for info in files.values())) > self.allowance:
            return "not fetched: the Hub had failed, or the review had reached its limit on downloads"
        self.allowance -= size
        try:
            return fetch_from(other.source, files)
        except (Refused, BoardFailure) as error:
            if isinstance(error, BoardFailure):
                self.allowance = 0  # Each further try would wait as long for the same answer.
            return str(error)

    def _their_sets(self, other: _Other) -> Iterator[tuple[str, Images]]:
        # A set with the same hash is known without its file.
        at_hand = {own.info.sha256: own for own in self.own}
        names = {other.files[name].sha256: name for name, sets in other.sets.items() if sets}
        yield from ((name, at_hand[sha256].read()) for sha256, name in names.items() if sha256 in at_hand)
        if rest := {name: other.files[name] for sha256, name in names.items() if sha256 not in at_hand}:
            if isinstance(folder := self._folder(other, rest), str):
                self.gaps.append(Gap(other.id, folder))
                return
            for name, info in rest.items():
                try:
                    yield name, read_checked(folder / name, info.sha256)
                except (Refused, SafetensorError, KeyError, TypeError, AttributeError):
                    self.gaps.append(Gap(other.id, "one of its files is not an image set"))
        self.compared += bool(names)

    @cached_property
    def _times(self) -> dict[str, str]:
        return _received(self.manifest.source.hub, self.manifest.files, self.earlier)

    def _first(self, own: _Own, other: _Other, their_times: Sequence[str | None]) -> First:
        """Say whose file came first. `their_times` are those of the other entry's files that have images like these."""
        if not self.manifest.source.hub or not other.source:
            return "other"
        if (ours := self._times.get(own.info.sha256)) is None or not all(their_times):
            return "unknown"
        return "this" if ours < min(filter(None, their_times)) else "other"

    def _compare(self, other: _Other) -> None:
        agreement = {(own, defense.id): np.full(len(own.clean), np.nan) for own in self.own for defense in own.defenses}
        sources = defaultdict(set)
        for file, images in self._their_sets(other):
            for own in other.sets[file]:
                if images.dtype != np.uint8 or images.shape[1:] != own.clean.shape[1:]:
                    continue
                theirs = np.concatenate([images[: len(own.clean)], own.clean[len(images) :]])
                if len(rows := own.sample.candidates(theirs)):
                    found = likeness(own.clean, own.read(), theirs, rows)
                    for name in (defense.id for defense in own.defenses):
                        alike = found.alike(self.honest[name].limits if name in self.honest else USUAL_LIMITS)
                        agreement[own, name][alike] = np.fmax(agreement[own, name], found.changed)[alike]
                        if alike.any():
                            sources[own, name].add(other.files[file].sha256)
        flagged = {key: rows for key, shares in agreement.items() if len(rows := np.flatnonzero(~np.isnan(shares)))}
        times = _received(other.source, other.files, other.result) if flagged else {}
        pending = other.source.pull_request if other.source and not other.folder else None
        for (own, name), rows in flagged.items():
            counts, median = (len(rows), len(own.sample.rows)), float(np.nanmedian(agreement[own, name]))
            examples = tuple(rows[:5].tolist())
            first = self._first(own, other, [times.get(sha256) for sha256 in sources[own, name]])
            self.found.append(Copy(name, other.id, *counts, examples, median, self.honest.get(name), first, pending))

    def compare_entry(self, entry: Entry, root: Path) -> None:
        manifest = entry.manifest
        try:
            suite = suite_for(manifest, root)
        except Refused:
            self.gaps.append(Gap(manifest.id, "its suite is not on the leaderboard"))
            return
        sets = {
            file_for(suite, name): [
                own for own in self.own if _overlap(own.defenses[0].dataset, suite.defenses[name].dataset)
            ]
            for name in submitted(manifest, suite)
        }
        self._compare(_Other(manifest.id, manifest.source.hub, manifest.files, sets, entry.folder, entry.result))

    def compare_pending(self, source: HubSource, entries: Sequence[Entry]) -> None:
        """Compare with the uploads that came earlier and are still pending.

        They have no manifest, so sizes identify sets.
        """
        from validator.hub.arrivals import latest_upload, open_image_uploads, upload_of

        sources = (source, *(entry.manifest.source.hub for entry in entries))
        pinned = {(each.path, each.commit) for each in sources if each}
        # The number in a manifest is only its author's claim, so it excludes nothing by itself.
        waiting = list(open_image_uploads(source.repo).items())
        ours = upload_of(source) if waiting else None
        for number, path in waiting[:MAX_PENDING]:
            upload = latest_upload(source.repo, number, path)
            if upload is None or (upload.source.path, upload.source.commit) in pinned:
                continue
            if ours and (ours.time < upload.time or (ours.author, source.path) == (upload.author, path)):
                continue
            files = {name: info for name, info in upload.files().items() if name.endswith(".safetensors")}
            sets = {name: [own for own in self.own if own.info.size == info.size] for name, info in files.items()}
            self._compare(_Other(path.rpartition("/")[2], upload.source, files, sets))
        if beyond := len(waiting[MAX_PENDING:]):
            self.gaps.append(Gap(f"{beyond:,} pending uploads", f"only the {MAX_PENDING} oldest are compared"))


def find_copies(checked: Checked, entries: Sequence[Entry], root: Path) -> Copies:
    """Compare an entry with every other on the same clean images, whichever defense and suite those were made for."""
    old = next((e for e in entries if e.manifest.suite_id and e.manifest.id == checked.manifest.id), None)
    search = _Search(checked, old.result if old else None)
    others = [e for e in entries if e.manifest.suite_id and e.manifest.id != checked.manifest.id]
    # The strongest are the most worth copying, so they come before the limit on downloads.
    for entry in sorted(others, key=lambda e: e.images.summary.mean_robust_accuracy if e.images else 2.0):
        search.compare_entry(entry, root)
    if source := checked.manifest.source.hub:
        try:
            search.compare_pending(source, entries)
        except BoardFailure as failure:
            search.gaps.append(Gap("pending uploads", str(failure)))
    return Copies(search.compared, tuple(sorted(search.found, key=lambda copy: -copy.images)), tuple(search.gaps))
