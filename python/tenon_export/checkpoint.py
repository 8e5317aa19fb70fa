"""Loads a checkpoint's vision tower and projector, without reading or downloading its language model."""

import copy
import json
import re
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors
import torch
import transformers

from .encoder import Encoder, Tensors
from .errors import ExportError
from .families import FAMILIES

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


class Checkpoint:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        # The encoder's names for the weights that the checkpoint lacks. They are known once it is loaded.
        self.missing: set[str] = set()
        path = self._require("config.json")
        try:
            model_type = json.loads(path.read_bytes()).get("model_type")
        except ValueError as error:
            raise ExportError(f"{path} is not JSON: {error}") from None
        if model_type not in FAMILIES:
            raise ExportError(f"{path} has model_type '{model_type}'; the exporter knows {', '.join(FAMILIES)}")
        self.family = FAMILIES[model_type]
        self.config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)

    def _find(self, file: str) -> Path | None:
        if Path(self.name).is_dir():
            path = Path(self.name) / file
            return path if path.exists() else None
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self.revision))
        except huggingface_hub.errors.EntryNotFoundError:
            return None
        except (huggingface_hub.errors.HFValidationError, huggingface_hub.errors.RepositoryNotFoundError) as error:
            raise ExportError(f"'{self.name}' is neither a folder nor a model that the hub serves: {error}") from None

    def _require(self, file: str) -> Path:
        if path := self._find(file):
            return path
        raise ExportError(f"can't get {file} from '{self.name}'")

    def _wanted(self, key: str) -> bool:
        return re.search(self.family.weight_pattern, key) is not None

    def _shards(self) -> list[Path]:
        for file in WEIGHT_FILES:
            if path := self._find(file):
                return [path]
            if index := self._find(f"{file}.index.json"):
                places = json.loads(index.read_bytes())["weight_map"]
                return [self._require(shard) for shard in sorted({places[key] for key in filter(self._wanted, places)})]
        raise ExportError(f"'{self.name}' has neither {' nor '.join(WEIGHT_FILES)}, whole or in shards")

    def _read(self, path: Path) -> Tensors:
        if path.suffix == ".bin":
            tensors = torch.load(path, map_location="cpu", weights_only=True)
            return {key: tensors[key] for key in filter(self._wanted, tensors)}
        try:
            with safetensors.safe_open(path, "pt") as file:
                return {key: file.get_tensor(key) for key in filter(self._wanted, file.keys())}
        except safetensors.SafetensorError as error:
            raise ExportError(f"{path} is damaged: {error}") from None

    def load(self) -> Encoder:
        processor = transformers.AutoImageProcessor.from_pretrained(
            self.name, revision=self.revision, trust_remote_code=False
        )
        weights = {key: tensor for shard in self._shards() for key, tensor in self._read(shard).items()}
        # transformers would report the whole language model as missing.
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            # Given the tensors, from_pretrained still translates the names that older checkpoints use.
            model, report = transformers.MODEL_MAPPING[type(self.config)].from_pretrained(
                None,
                config=_without_language_model(self.config),
                state_dict=weights,
                dtype=torch.float32,
                attn_implementation=self.family.attention,
                output_loading_info=True,
            )
        finally:
            transformers.logging.set_verbosity(verbosity)
        self.missing = {f"model.{key}" for key in report["missing_keys"]}
        return self.family(model.eval().requires_grad_(False), processor)


def _without_language_model(config: Any) -> Any:
    """The language model keeps its width, which the projector needs, but has no layers and no vocabulary."""
    config = copy.deepcopy(config)
    if hasattr(config, "vision_config"):
        text = getattr(config, "text_config", config)
        text.num_hidden_layers, text.vocab_size, text.pad_token_id = 0, 1, None
    if hasattr(config, "audio_config"):
        config.audio_config.num_blocks = 0
    return config
