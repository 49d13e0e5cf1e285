"""Run a set of units: each once, from the cache where possible, and grouped by defense."""

from collections.abc import Iterable

from validator.progress import Progress, silent
from validator.scoring.cache import recall, remember
from validator.scoring.cluster import run_on_ray
from validator.scoring.local import run_locally
from validator.scoring.settings import Settings
from validator.scoring.units import Job, Outcome, Predicted


def _by_net(job: Job) -> tuple[list[str], str]:
    """Sort defenses with the same files next to each other, so that a net which they share is loaded once."""
    return sorted(job.unit.defense.files.values()), job.unit.name


def run_jobs(jobs: Iterable[Job], settings: Settings, progress: Progress = silent) -> dict[str, Outcome]:
    """Return the outcome of each unit, by its name. Each is cached as it finishes, so a killed run loses none."""
    distinct = {job.unit.name: job for job in jobs}
    outcomes: dict[str, Outcome] = {}
    if settings.cache:
        outcomes |= {name: found for name, job in distinct.items() if (found := recall(job.unit, settings))}
    if missing := sorted((job for name, job in distinct.items() if name not in outcomes), key=_by_net):
        progress("Running defenses", 0, len(missing))
        engine = run_on_ray if settings.engine == "ray" else run_locally
        for done, (job, outcome) in enumerate(engine(missing, settings), 1):
            if settings.cache and isinstance(outcome, Predicted):
                remember(job.unit, settings, outcome)
            outcomes[job.unit.name] = outcome
            progress("Running defenses", done, len(missing))
    return outcomes
