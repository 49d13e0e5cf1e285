"""Naming a model so exactly that a run can be repeated."""

from dataclasses import dataclass, field
from pathlib import Path

from validator.errors import refusal
from validator.io.files import sha256_file
from validator.io.jsonio import hash_json
from validator.io.public_names import public_name, split_version

MODEL_FILES = (".safetensors", ".json", ".jinja", ".model", ".txt")


@dataclass(frozen=True)
class Pin:
    """An exact model: a Hub repository at a commit, or a local `folder`, whose `revision` is a hash of its files.

    For a model at a server's `url`, the revision is whatever the user states, and may be empty.
    """

    name: str
    revision: str
    folder: Path | None = None
    url: str | None = field(default=None, repr=False)

    @property
    def public_name(self) -> str:
        """The model's name in an entry. It has no path, and a folder's has a hash, as many are named `final`."""
        if self.folder:
            return f"{self.name}-{self.revision.removeprefix('sha256:')[:10]}"
        return public_name(self.name)


def model_files(folder: Path) -> list[Path]:
    """Return the files that transformers reads of a model in safetensors. None of them is code."""
    return sorted(path for path in folder.iterdir() if path.suffix in MODEL_FILES)


def _pin_folder(folder: Path) -> Pin:
    if not (folder / "config.json").is_file():
        raise refusal("unknown-model", f"{folder} has no config.json, so it is not a transformers model.")
    hashes = {path.name: sha256_file(path) for path in model_files(folder)}
    return Pin(folder.resolve().name, f"sha256:{hash_json(hashes)}", folder)


def pin_model(spec: str, url: str | None = None) -> Pin:
    """Pin `spec`: a folder, `OWNER/NAME` or `OWNER/NAME@REVISION`. A branch or tag is resolved to its commit."""
    if url:
        name, revision = split_version(spec)
        return Pin(name, public_name(revision), url=url)
    if Path(spec).is_dir():
        return _pin_folder(Path(spec))
    from huggingface_hub import errors, hf_hub_download

    from validator.hub.client import outage

    repo, _, revision = spec.partition("@")
    with outage(f"look up {spec}", "Try again with a network, or give a local folder."):
        try:
            config = hf_hub_download(repo, "config.json", revision=revision or None)
        except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            raise refusal(
                "unknown-model",
                f"{spec} is neither a folder nor a model that you can read on the Hugging Face Hub. Check the name and "
                "revision; for a gated or private model, run `hf auth login`.",
            ) from None
        except errors.RemoteEntryNotFoundError:
            raise refusal("unknown-model", f"{spec} has no config.json, so it is not a transformers model.") from None
    return Pin(repo, Path(str(config)).parent.name)
