"""The Hub of every test that starts none of its own. It serves a few public models, and refuses the rest."""

import os
import re
import sys

from tests.hub.loopback import Fail, Reply, Server

MODELS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google/siglip-base-patch16-224",
    "microsoft/resnet-50",
    "timm/resnet18.a1_in1k",
)
_MODEL = "(?:{})".format("|".join(map(re.escape, MODELS)))
_PATH = rf"(?!.*\.\.)/(?:{_MODEL}/resolve/.+|api/(?:models|resolve-cache/models)/{_MODEL}(?:/.+)?)"
_ABOUT_A_FILE = re.compile("content-length|etag|location|x-error-.*|x-linked-.*|x-repo-commit", re.IGNORECASE)


class ModelGate(Server):
    """Passes no token on to `upstream`, and nothing that writes."""

    ROUTES = {f"HEAD {_PATH}": "describe", f"GET {_PATH}": "redirect", ".*": "refuse"}

    def __init__(self, upstream):
        super().__init__()
        self.upstream = upstream

    def describe(self, request):
        """The client follows no redirect to another host for a file's metadata, so the gate asks for it."""
        import httpx2

        try:
            found = httpx2.head(self.upstream + request.path, headers={"Accept-Encoding": "identity"}, timeout=60)
        except httpx2.HTTPError:
            raise Fail(403) from None
        headers = {name.title(): value for name, value in found.headers.items() if _ABOUT_A_FILE.fullmatch(name)}
        return Reply(status=found.status_code, headers=headers)

    def redirect(self, request):
        return Reply(status=307, headers={"Location": self.upstream + request.target})

    def refuse(self, request):
        raise Fail(403)


def close_the_hub():
    """Point the Hub's client at a gate, in this process and in those that it starts."""
    assert "huggingface_hub.constants" not in sys.modules, "The client has already read its endpoint."
    gate = ModelGate(os.environ.get("HF_ENDPOINT", "https://huggingface.co"))
    os.environ.update(HF_ENDPOINT=gate.url, HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1")
