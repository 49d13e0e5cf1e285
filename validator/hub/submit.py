"""Turn a checked submission into the manifest that a leaderboard gets, with its details and its maintainers."""

from validator.errors import Problem, Refused, refusal, refuse_if_any
from validator.hub.layout import hub_path
from validator.records.entry import MANIFEST, Details, HubSource, Manifest, Source


def overlay(under: Details, over: Details) -> Details:
    """Override `under` with whatever `over` states. Links, cost and claims are joined key by key."""
    said, before = over.details, under.details
    joined = {key: {**before.get(key, {}), **said.get(key, {})} for key in ("links", "cost", "claimed")}
    return Details(**before | said | joined)


def is_maintainer(user: str, manifest: Manifest) -> bool:
    """Return whether a GitHub user is among the entry's maintainers, ignoring letter case as GitHub does."""
    return user.lower() in (name.lower() for name in manifest.maintainers)


def _same_owner(new: Manifest, earlier: Manifest) -> bool:
    if earlier.source.reference:
        return False
    if new.maintainers and earlier.maintainers:
        return any(is_maintainer(user, earlier) for user in new.maintainers)
    unclaimed = not earlier.maintainers and new.team == earlier.team
    return unclaimed or new.identity == earlier.identity


def require_writable(manifest: Manifest, repo: str) -> None:
    """Refuse bad details or a bad repository name before anything is uploaded."""
    source = Source(hub=HubSource(repo=repo, commit="0" * 40, path=hub_path(manifest)))
    manifest.replace(source=source).encoded(MANIFEST)


def with_id(packed: Manifest, entry_id: str | None) -> Manifest:
    """Give the manifest the id that the user chose. It is checked at once, since it becomes a path."""
    return packed.replace(id=entry_id or packed.id)


def id_taken(earlier: Manifest, *, may_update: bool) -> Refused:
    advice = "Choose another id with --id, or pass --update." if may_update else "Choose another id with --id."
    team = earlier.team or "an unnamed team"
    return refusal("id-taken", f"The leaderboard already has {earlier.track}/{earlier.id}, by {team}. {advice}")


def changed_defense(manifest: Manifest, earlier: Manifest | None) -> list[Problem]:
    """Refuse a change to a defense's weights, images or bound, since the attacks on it were made for those."""
    if manifest.track != "defenses" or earlier is None or earlier.identity == manifest.identity:
        return []
    message = (
        f"defenses/{earlier.id} is on the leaderboard with other weights, images or bound, and attacks belong to those."
    )
    return [Problem("id-taken", f"{message} New weights are a new entry: choose another id with --id.")]


def draft_entry(packed: Manifest, given: Details, earlier: Manifest | None, *, update: bool) -> Manifest:
    """Return the manifest to submit. An earlier version on the leaderboard fills its gaps, and keeps its source."""
    draft = packed.replace(**dict(overlay(packed, given)), withdrawn=None)
    if earlier is None:
        return draft
    if earlier.source.reference or not (update or _same_owner(draft, earlier)):
        raise id_taken(earlier, may_update=not earlier.source.reference)
    refuse_if_any(changed_defense(draft, earlier))
    if earlier.identity == draft.identity:
        details = overlay(overlay(packed, earlier), given)
    else:
        # The old cost and claims were those of other files.
        details = overlay(earlier.replace(cost={}, claimed={}), draft)
    return draft.replace(**dict(details), source=earlier.source if earlier.source.hub else draft.source)
