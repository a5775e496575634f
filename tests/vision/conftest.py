import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def pretrained_resnet18():
    """The path of timm's file, which is downloaded once."""
    return pytest.importorskip("huggingface_hub").hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
