"""The table of families, by the `model_type` in a checkpoint's config.json."""

from ..encoder import Encoder
from .clip import Clip
from .gemma3 import Gemma3
from .internvl import InternVl
from .llava import Llava
from .phi4mm import Phi4Multimodal
from .qwen2_5_vl import Qwen25Vl
from .qwen2_vl import Qwen2Vl
from .qwen3_vl import Qwen3Vl
from .smolvlm import SmolVlm
from .towers import PooledTower, Siglip, Tower

FAMILIES: dict[str, type[Encoder]] = {
    "qwen2_vl": Qwen2Vl,
    "qwen2_5_vl": Qwen25Vl,
    "qwen3_vl": Qwen3Vl,
    "internvl": InternVl,
    "phi4_multimodal": Phi4Multimodal,
    "clip": Clip,
    "clip_vision_model": PooledTower,
    "siglip": Siglip,
    "siglip_vision_model": PooledTower,
    "dinov2": PooledTower,
    "vit": Tower,
    "llava": Llava,
    "gemma3": Gemma3,
    "smolvlm": SmolVlm,
    "idefics3": SmolVlm,
}
