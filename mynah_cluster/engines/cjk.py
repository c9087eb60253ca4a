"""Set up jieba and Open JTalk, the optional Chinese and Japanese analysers of Kokoro and Magpie."""

import warnings
from collections.abc import Callable
from typing import Any

from mynah_cluster.engines.tables import Table

_TOTAL = ""  # the key under which the sum of the word counts is stored


def jieba_word_counts() -> dict[str, int]:
    """Return jieba's word frequencies, to be stored in the table that `jieba_segmenter` takes."""
    segmenter = _empty_segmenter()
    counts, total = segmenter.gen_pfdict(segmenter.get_dict_file())
    return {**counts, _TOTAL: total}


def jieba_segmenter(counts: Table) -> Any:
    """Return a jieba tokenizer that looks its word frequencies up in `counts`."""
    # By default jieba builds them in every process, through a file in /tmp.
    segmenter = _empty_segmenter()
    segmenter.FREQ, segmenter.total, segmenter.initialized = counts, counts[_TOTAL], True
    return segmenter


def open_jtalk() -> Callable[[str], Any]:
    """Return Open JTalk's text analyser, with its two small ONNX models limited to one thread."""
    from onnxruntime import InferenceSession, SessionOptions
    from pyopenjtalk import run_frontend
    from pyopenjtalk.yomi_model import nani_predict as models

    # By default each would start a thread for every core of the host, in every worker.
    options = SessionOptions()
    options.intra_op_num_threads = 1
    models.enc_session, models.model_session = (
        InferenceSession(models.MODEL_DIR / name, options, ["CPUExecutionProvider"])
        for name in ("nani_enc.onnx", "nani_model.onnx")
    )
    analyse: Callable[[str], Any] = run_frontend
    return analyse


def _empty_segmenter() -> Any:
    with warnings.catch_warnings(action="ignore"):  # jieba uses deprecated parts of Python
        import jieba
    return jieba.Tokenizer()
