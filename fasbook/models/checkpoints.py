"""Downloading pretrained weights."""

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from fasbook._utils.validation import FasbookError


def fetch_weights(name: str) -> str:
    """Return the path of the timm checkpoint ``name``, downloading it on first use."""
    repository = f"timm/{name}"
    file = "open_clip_model.safetensors" if name.endswith(".openai") else "model.safetensors"
    if isinstance(path := try_to_load_from_cache(repository, file), str):
        return path
    try:
        return hf_hub_download(repository, file)
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise FasbookError(
            f"Cannot download the pretrained weights {repository} ({type(error).__name__}). "
            f"Connect to huggingface.co, or run `hf download {repository}` on a connected machine, "
            "copy its Hugging Face cache here and point HF_HOME at it."
        ) from error
