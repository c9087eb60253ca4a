"""Parse an archive's model_config.yaml as NeMo does, without OmegaConf.

Of OmegaConf's interpolations, only references to other keys are resolved. One that calls a
function, such as `${oc.env:HOME}`, stays as text, so an archive cannot read the environment.
"""

import re
from typing import Any

import yaml

from mynah_cluster.errors import quoted

_REFERENCE = re.compile(r"(?<!\\)\$\{\s*(\.*)([\w\-\[][\w.\-\[\]]*)\s*\}")
_RENAMED = {
    "prior_epsilon": "attention_prior_epsilon",
    "lookahead_window_size": "attention_prior_lookahead_window",
}
_MOST_WORK = 1_000_000  # values and characters; a few aliases could expand to billions

_Keys = tuple[Any, ...]


class _Loader(yaml.SafeLoader):
    """YAML as OmegaConf reads it: a key may not repeat, and `1e-1` is a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.tag == self.DEFAULT_SCALAR_TAG and isinstance(key.value, str):
                if key.value in seen:
                    raise ValueError(f"it has the key {quoted(key.value)} twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def parse(text: str) -> Any:
    """Return the model's settings. Raises YAMLError, ValueError or RecursionError."""
    document = yaml.load(text, _Loader)
    if not isinstance(document, dict):
        return document
    # A training config has the model's settings under `model`.
    config = _Resolver(document).at(("model",) if "model" in document else ())
    if not isinstance(config, dict):
        return config
    # As in MagpieTTSModel, an older name wins over the present one.
    if "text_tokenizer" in config:
        config["text_tokenizers"] = {"english_phoneme": config.pop("text_tokenizer")}
    if isinstance(inference := config.get("inference_parameters"), dict):
        inference |= {new: inference[old] for old, new in _RENAMED.items() if old in inference}
    return config


class _Resolver:
    """Copies parts of a document, with each `${key}` replaced by that key's value."""

    def __init__(self, document: dict[Any, Any]) -> None:
        self._document, self._work = document, 0

    def at(self, keys: _Keys) -> Any:
        node: Any = self._document
        for depth, key in enumerate(keys):
            if isinstance(node, str):  # the path leads through another reference
                node = self._resolved(node, keys[:depth])
            try:
                node = node[int(key) if isinstance(node, list) else key]
            except (LookupError, TypeError, ValueError):
                name = quoted(".".join(map(str, keys)))
                raise ValueError(f"it refers to {name}, which it does not have") from None
        return self._resolved(node, keys)

    def _resolved(self, node: Any, keys: _Keys) -> Any:
        self._work += 1 + (len(node) if isinstance(node, str) else 0)
        if self._work > _MOST_WORK:
            raise ValueError("it is too large once its references are filled in")
        if isinstance(node, dict):
            return {key: self._resolved(each, (*keys, key)) for key, each in node.items()}
        if isinstance(node, list):
            return [self._resolved(each, (*keys, index)) for index, each in enumerate(node)]
        if not isinstance(node, str):
            return node

        def target(match: re.Match[str]) -> Any:
            dots, path = match.groups()  # one dot starts beside this key, and two a level up
            start = keys[: -len(dots)] if dots else ()
            return self.at((*start, *re.findall(r"[^.\[\]]+", path)))

        if whole := _REFERENCE.fullmatch(node):
            return target(whole)
        return _REFERENCE.sub(lambda match: str(target(match)), node)
