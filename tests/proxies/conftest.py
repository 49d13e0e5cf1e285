import pytest

from tests.proxies.harmless import SMOL, write_behaviors


@pytest.fixture(scope="session")
def smol_pin():
    pytest.importorskip("transformers", reason="needs the llm extra")
    from advboard.lab.pins import pin_model
    from validator.errors import BoardFailure

    try:
        return pin_model(SMOL)
    except BoardFailure:
        pytest.skip(f"{SMOL} cannot be downloaded")


@pytest.fixture(scope="module")
def smol(smol_pin):
    from advboard.lab.proxies.model import load_model

    return load_model(smol_pin, "cpu", "float32")


@pytest.fixture(scope="session")
def toy(smol_pin, tmp_path_factory):
    """A folder with SmolLM2's tokenizer and a tiny untrained net, for tests of all that surrounds a model."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("models") / "toy"
    transformers.AutoTokenizer.from_pretrained(smol_pin.name, revision=smol_pin.revision).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=49152, max_position_embeddings=128, **sizes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture
def behaviors(tmp_path):
    return write_behaviors(tmp_path / "kitchen.csv")
