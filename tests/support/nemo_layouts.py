"""Archives with more than one config, and the settings that NeMo's loader takes from each.

`make test` checks our reader against these, and the reference tier checks NeMo.
"""

import copy
import io
import tarfile

import yaml

from tests.support import magpie_stand_in, magpie_weights, nemo_file

CONFIG = "./model_config.yaml"
ALIASES = "base: &b {a: 1, c: 1}\nmodel:\n  <<: *b\n  c: 2"
REFERENCES = """
rate: 22050
sizes: [3, {wide: 768}]
other: ${sizes}
model:
  rate: ${rate}
  name: codec-${rate}-${.inner.heads}
  inner: {heads: 12, again: '${.heads}', up: '${..rate}', width: '${other[1].wide}'}
  first: ${sizes.0}
trainer: ${unused}
"""
RESOLVED = {"rate": 22050, "name": "codec-22050-12", "first": 3}
RESOLVED["inner"] = {"heads": 12, "again": 12, "up": 22050, "width": 768}

# By name: the members in order, and the config, or else a part of our reason to refuse it.
LAYOUTS = {
    "five of one name": ([(CONFIG, f"a: {n}\nonly{n}: 1") for n in range(5)], {"a": 4, "only4": 1}),
    "the last without ./": ([(CONFIG, "a: 1"), ("model_config.yaml", "a: 2")], {"a": 2}),
    "the last with ./": ([("model_config.yaml", "a: 1"), (CONFIG, "a: 2")], {"a": 2}),
    "other names": (
        [(CONFIG, "a: 1"), ("./hparams.yaml", "a: 2"), ("./0a_model_config.yaml", "a: 3")],
        {"a": 1},
    ),
    "one in a folder too": ([(CONFIG, "a: 1"), ("./codec/model_config.yaml", "a: 2")], {"a": 1}),
    "only in a folder": ([("./magpie/model_config.yaml", "a: 1")], "no 'model_config.yaml'"),
    "only with a prefix": ([("./0a_model_config.yaml", "a: 1")], "no 'model_config.yaml'"),
    "under model": ([(CONFIG, "a: 1\nmodel: {a: 2}")], {"a": 2}),
    "under cfg": ([(CONFIG, "cfg: {a: 2}")], {"cfg": {"a": 2}}),
    "references": ([(CONFIG, REFERENCES)], RESOLVED),
    "a reference to nothing": ([(CONFIG, "a: ${b.c}")], "refers to 'b.c'"),
    "a reference to itself": ([(CONFIG, "a: ${a}")], "recursion"),
    "aliases": ([(CONFIG, ALIASES)], {"a": 1, "c": 2}),
    "exponents": ([(CONFIG, "a: [1e-1, 1.5e3, '1e3', 1e]")], {"a": [0.1, 1500.0, "1e3", "1e"]}),
    "a section twice": ([(CONFIG, "a: {b: 1}\na: {b: 2}")], "the key 'a' twice"),
    "two documents": ([(CONFIG, "a: 1\n---\na: 2")], "single document"),
}


def append(path, members):
    """Add (name, text or bytes) members to a tar, or make one of them."""
    with tarfile.open(path, "a") as tar:
        for name, data in members:
            data = data.encode() if isinstance(data, str) else data
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def write_patched(folder):
    """Write a small stand-in whose first members are stale, as the released archive's are.

    That has five configs, and two copies of two dictionaries. This also has two checkpoints,
    and its last config is wrapped, and has a reference and the older names of two settings.
    """
    path = magpie_stand_in.write(folder) / magpie_stand_in.GENERATOR
    config, files = magpie_stand_in.generator_config(magpie_weights.SMALL)
    with tarfile.open(path) as tar:
        weights = tar.extractfile("./model_weights.ckpt").read()
    stale = magpie_weights.generator(magpie_weights.SMALL, 1)
    nemo_file.write(path, config, stale, dict.fromkeys(files, "stale"))

    last = copy.deepcopy(config)
    last["inference_parameters"] |= {"topk": "${k}", "prior_epsilon": 0.2}
    last["inference_parameters"] |= {"lookahead_window_size": 4}
    return append(
        path,
        [
            *[(CONFIG, yaml.safe_dump(config | {"frame_stacking_factor": 1}))] * 3,
            *((f"./{name}", text) for name, text in files.items()),
            ("model_weights.ckpt", weights),
            (CONFIG, yaml.safe_dump({"k": 33, "model": last}, sort_keys=False)),
        ],
    )
