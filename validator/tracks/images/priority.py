"""Find when each file of an image entry was received. A record belongs to the entry whose file came first."""

from collections.abc import Mapping

from validator.records.entry import FileInfo, HubSource, Manifest, Result
from validator.suites.submitted import DefenseResult
from validator.tracks.images.stored import StoredImageResult


def stored_times(result: Result | None) -> dict[str, str]:
    """Return when each file of a result was received, by its hash. With no upload, the time of acceptance counts."""
    if not isinstance(result, StoredImageResult):
        return {}
    return {item.file: item.received_at or result.accepted_at for item in result.defenses.values() if item.file}


def file_times(source: HubSource | None, files: Mapping[str, FileInfo], earlier: Result | None) -> dict[str, str]:
    """Return when the Hub received each file, by its hash. A file that the `earlier` result had keeps its time."""
    hashes = {info.sha256 for info in files.values()}
    times = {sha256: time for sha256, time in stored_times(earlier).items() if sha256 in hashes}
    if source:
        from validator.hub.arrivals import first_arrivals

        for sha256, time in first_arrivals(source, hashes).items():
            times[sha256] = min(time, times.get(sha256, time))
    return times


def dated(result: Result, manifest: Manifest, earlier: Result | None) -> Result:
    """Return the result with the time of each file. An LLM or agent result is returned as it is."""
    if isinstance(result, DefenseResult):
        times = file_times(manifest.source.hub, manifest.files, None)
        return result.replace(received_at=min(times.values(), default=None))
    if not isinstance(result, StoredImageResult):
        return result
    times = file_times(manifest.source.hub, manifest.files, earlier)
    defenses = {name: item.replace(received_at=times.get(item.file or "")) for name, item in result.defenses.items()}
    return result.replace(defenses=defenses)
