"""Run the phonemisers in a child process, so that a crash or a hang fails only the test."""

import faulthandler
import json
import string
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import mock

from mynah_cluster.engines.kokoro import phonemes
from mynah_cluster.engines.kokoro.phonemes import lexicon
from mynah_cluster.engines.piper.phonemes import Phonemizer

_HANG_SECONDS = 30
_SYMBOLS = "_^$ .,;" + string.ascii_lowercase + "".join(map(chr, range(0x250, 0x2D1)))
_IDS = {symbol: number for number, symbol in enumerate(_SYMBOLS)}


def piper_config(voice="en-us", symbols=_SYMBOLS, **more):
    return {
        "num_symbols": len(symbols),
        "num_speakers": 1,
        "audio": {"sample_rate": 22050},
        "espeak": {"voice": voice},
        "phoneme_id_map": {symbol: [number] for number, symbol in enumerate(symbols)},
        **more,
    }


class PhonemiserProcess:
    """A child that encodes texts. It is started again after it dies."""

    def __init__(self, folder):
        self._folder, self._child = folder, None

    def encode(self, engine, language, text):
        """Return a text's ids, and the start and stop of each word among them."""
        if self._child is None:
            command = [sys.executable, "-m", __name__, str(self._folder)]
            pipe, root = subprocess.PIPE, Path(__file__).parents[2]
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=root)
        print(json.dumps([engine, language, text]), file=self._child.stdin, flush=True)
        if reply := self._child.stdout.readline():
            return json.loads(reply)
        raise AssertionError(f"{engine} ({language}) ended with {self.close()} on {text!a}")

    def close(self):
        child, self._child = self._child, None
        if child:
            child.communicate()
        return child and child.returncode


def _serve(folder):
    with mock.patch.object(lexicon, "misaki_file", lambda name: None):  # so espeak gets every word
        phonemes.write_tables(folder)
    kokoro = phonemes.Phonemizer(_IDS, folder)
    piper = cache(lambda voice: Phonemizer(piper_config(voice)))
    for line in sys.stdin:
        engine, language, text = json.loads(line)
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        if engine == "piper":
            ids, words = piper(language).ids(text), piper(language).word_ids(text)
        else:
            encoded = kokoro.encode(text, language)
            ids, words = encoded.ids, encoded.words
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps([ids, [(word.start, word.stop) for word in words]]), flush=True)


if __name__ == "__main__":
    tables = Path(sys.argv[1], str(len(list(Path(sys.argv[1]).iterdir()))))
    tables.mkdir()
    _serve(tables)
