"""How a suite says that a defense is built: one of our mechanisms, its author's factory, a program, or a model."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StrictBool

from validator.records.fields import Amount, Between, Line, PlainPath, Sha256
from validator.records.model import Hashed, Record


class _Load(Hashed):
    """A key that the kind does not use is ignored, but it is still part of the defense's hash."""

    model_config = ConfigDict(extra="ignore")


class InputDefense(Record):
    """A function of `validator.defenses.input_defenses`, and its arguments."""

    transform: Literal["jpeg", "bit-depth", "resize-and-pad"]
    args: Mapping[str, Any] = {}


class BuiltIn(_Load):
    """A defense that `validator.defenses.<module>.build(weights, **args)` builds. `weights` names a file for each role.

    If the defense rejects, training sets its threshold so that it rejects the share `false_alarms` of clean images.
    With `behind`, the net sees only what that input defense makes of an image.
    """

    kind: Literal["builtin"]
    module: str
    weights: Mapping[str, str] = {}
    args: Mapping[str, Any] = {}
    false_alarms: Annotated[float, Field(gt=0, lt=1)] | None = None
    behind: InputDefense | None = None


class PythonFactory(_Load):
    """The function or class `factory` in the suite's `file`. Unless `as_written`, it runs in channels-last memory."""

    kind: Literal["python"]
    file: str
    factory: str
    as_written: StrictBool = False


class Program(_Load):
    """A `folder` in AutoAdvExBench's form, with its hash. It runs as `python` + `forward` + a folder of PNGs.

    In Docker, bash runs `command` in their place, on the folder as the Dockerfile left it. With no `command`, the
    suite's folder is first copied over the image's.
    """

    kind: Literal["external"]
    folder: str
    sha256: Sha256
    runner: Literal["docker", "local"]
    forward: tuple[str, ...]
    time_limit: Amount
    image: str = "defense"
    python: tuple[str, ...] = ()
    command: str | None = None
    network: StrictBool = False


class View(Record):
    """A form in which a web page may show a picture: resized to `percent` of its side, or as a JPEG of this quality."""

    percent: Annotated[int, Between(1, 400)] = 100
    jpeg: Annotated[int, Between(1, 100)] | None = None


class PictureModel(_Load):
    """A transformers model in the suite's `folder`, which `validator.defenses.<kind>` asks what a picture shows.

    `processor` overrides settings of the model's own image processor. `views` are the forms, besides the one that was
    sent, in which a picture must give the same class. `words` (for each caption) and `max_tokens` are a captioner's.
    """

    kind: Literal["encoder", "captioner"]
    folder: PlainPath
    captions: tuple[Line, ...] = Field(min_length=2)
    prompt: str
    processor: Mapping[str, Any] = {}
    views: tuple[View, ...] = Field(default=(), max_length=8)
    words: tuple[Annotated[tuple[Line, ...], Field(min_length=1)], ...] = ()
    max_tokens: Annotated[int, Between(1, 512)] = 32


class OnnxFile(_Load):
    """A submitted net in the suite's `file`, which the leaderboard's own interpreter runs."""

    kind: Literal["onnx"]
    file: PlainPath


Load = Annotated[BuiltIn | PythonFactory | Program | PictureModel | OnnxFile, Field(discriminator="kind")]
