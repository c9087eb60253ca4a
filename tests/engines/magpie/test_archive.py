"""Reading .nemo archives, whole or not. The reference tier reads what torch and NeMo write."""

import gzip
import io
import os
import pickle
import random
import tarfile
import zipfile

import ml_dtypes
import msgspec
import numpy as np
import pytest

from mynah_cluster.engines import cache
from mynah_cluster.engines.magpie.archive import Archive
from mynah_cluster.engines.magpie.checkpoint import read_checkpoint
from mynah_cluster.engines.magpie.settings import Config
from mynah_cluster.engines.magpie.unpickler import PickleError, unpickle
from mynah_cluster.errors import ModelError
from tests.support import magpie_stand_in, magpie_weights, nemo_file, nemo_layouts

WEIGHT = np.arange(24, dtype=np.float32).reshape(2, 3, 4) + 0.5
CONFIG = {"speaker_map": "nemo:0a1b_speakers.json"}
FILES = {"0a1b_speakers.json": '{"Leo": 1, "Aria": 0}'}


@pytest.fixture
def path(tmp_path):
    nemo_file.write(tmp_path / "a.nemo", CONFIG, {"a.weight": WEIGHT, "n": np.array(7)}, FILES)
    return tmp_path / "a.nemo"


def read_all(path):
    archive = Archive.open(path)
    tensors = archive.tensors
    return archive.config, archive.speakers, (tensors / "a")["weight"].tolist(), tensors["n"]


WHOLE = (CONFIG, ("Aria", "Leo"), WEIGHT.tolist(), 7)


def checkpoint(stored, kind="Float", length=None, offset=0, shape=(), strides=()):
    """Of one tensor, "t", with whatever layout is asked for."""

    def literals(*values):
        return b"".join(pickle.dumps(value, protocol=2)[2:-1] for value in values)

    tail = literals("0", "cpu", stored.size if length is None else length)
    storage = b"(%bctorch\n%bStorage\n%btQ" % (literals("storage"), kind.encode(), tail)
    layout = literals(offset, shape, strides, False, {})
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(%b%btR" % (storage, layout)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as records:
        records.writestr("x/data.pkl", b"}%b%bs." % (literals("t"), tensor))
        records.writestr("x/data/0", stored.tobytes())
    return file.getvalue()


def tensor_in(data):
    return np.asarray(read_checkpoint(memoryview(data), "it")["t"])


def test_an_archive_is_read_in_place(path):
    assert read_all(path) == WHOLE
    archive = Archive.open(path)
    assert np.shares_memory(archive.tensors["a.weight"], archive.tensors["a.weight"])
    assert not archive.tensors["a.weight"].flags.writeable
    assert archive.text("/where/it/was/speakers.json") == FILES["0a1b_speakers.json"]
    assert list(path.parent.iterdir()) == [path]


def config_of(tmp_path, members):
    return Archive.open(nemo_layouts.append(tmp_path / "b.nemo", members)).config


@pytest.mark.parametrize("name", nemo_layouts.LAYOUTS)
def test_the_config_is_the_one_that_nemo_takes(tmp_path, name):
    members, expected = nemo_layouts.LAYOUTS[name]
    if isinstance(expected, dict):
        assert config_of(tmp_path, members) == expected
    else:
        with pytest.raises(ModelError, match=expected):
            config_of(tmp_path, members)


def test_a_patched_archive_has_its_last_config_dictionaries_and_weights(tmp_path):
    archive = Archive.open(nemo_layouts.write_patched(tmp_path))
    decoding = msgspec.convert(archive.config, Config).decoding
    assert (decoding.top_k, decoding.prior_floor, decoding.lookahead) == (33, 0.2, 4)
    _, files = magpie_stand_in.generator_config(magpie_weights.SMALL)
    assert {name: archive.text(f"nemo:{name}") for name in files} == files
    expected = magpie_weights.generator(magpie_weights.SMALL, 0)["final_proj.weight"]
    assert np.array_equal(archive.tensors["final_proj.weight"], expected)


def test_a_file_in_a_folder_is_not_taken_for_its_namesake(path):
    archive = Archive.open(nemo_layouts.append(path, [("./de/a.dict", "de"), ("./a.dict", "en")]))
    assert (archive.text("nemo:de/a.dict"), archive.text("/was/de/a.dict")) == ("de", "en")


def test_the_older_single_tokenizer_replaces_the_others(tmp_path):
    members = [(nemo_layouts.CONFIG, "text_tokenizer: old\ntext_tokenizers: {a: new}")]
    assert config_of(tmp_path, members) == {"text_tokenizers": {"english_phoneme": "old"}}


def test_a_config_cannot_read_the_environment_or_fill_the_memory(tmp_path):
    assert config_of(tmp_path, [(nemo_layouts.CONFIG, "a: ${oc.env:HOME}")])["a"][:2] == "${"
    doubling = "".join(f"\na{n + 1}: ${{a{n}}}${{a{n}}}" for n in range(60))
    with pytest.raises(ModelError, match="too large"):
        config_of(tmp_path, [(nemo_layouts.CONFIG, f"a0: {'x' * 1000}{doubling}")])


def test_a_gzipped_archive_is_unpacked_into_the_cache_alone(path):
    path.write_bytes(packed := gzip.compress(path.read_bytes()))
    assert read_all(path) == WHOLE
    assert list(path.parent.iterdir()) == [path]
    assert list(cache.root().glob("nemo-*/archive.tar"))

    path.write_bytes(packed[:-20])
    with pytest.raises(ModelError, match=r"truncated.*ended before"):
        Archive.open(path)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("Half", "f2"), ("BFloat16", ml_dtypes.bfloat16), ("Int", "i4"), ("Bool", "?")],
)
def test_narrow_types(kind, dtype):
    stored = np.array([0, 1, -3]).astype(dtype)
    found = tensor_in(checkpoint(stored, kind, shape=(3,), strides=(1,)))
    assert (found.dtype, found.tobytes()) == (stored.dtype, stored.tobytes())


def test_a_view_is_read_exactly_when_it_lies_within_its_storage():
    rng, stored, outcomes = random.Random(0), np.arange(20, dtype=np.float32), set()
    for _ in range(400):
        axes, offset = rng.randrange(4), rng.randrange(-1, 22)
        shape = tuple(rng.randrange(4) for _ in range(axes))
        strides = tuple(rng.randrange(-1, 8) for _ in range(axes))
        places = [offset + np.dot(index, strides) for index in np.ndindex(shape)]
        is_within = min((offset, *strides)) >= 0 and max(places, default=0) < len(stored)
        outcomes.add(is_within)
        data = checkpoint(stored, offset=offset, shape=shape, strides=strides)
        if is_within:
            assert (tensor_in(data).shape, list(tensor_in(data).flat)) == (shape, places)
        else:
            with pytest.raises(ModelError, match=r"impossible shape|beyond its storage"):
                tensor_in(data)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("layout", "why"),
    [
        ({"length": 1000, "shape": (1000,), "strides": (1,)}, "wrong size"),
        ({"shape": (2**20, 2**20), "strides": (0, 0)}, "too large"),
        ({"shape": (2,), "strides": ()}, "impossible shape"),
        ({"shape": (1.0,), "strides": (1,)}, "impossible shape"),
    ],
)
def test_a_tensor_that_lies_about_itself(layout, why):
    with pytest.raises(ModelError, match=why):
        tensor_in(checkpoint(WEIGHT, **layout))


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_can_call_nothing(tmp_path, protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(PickleError, match=r"names 'posix\.mkdir'"):
        unpickle(pickle.dumps({"a": MakesAFolder()}, protocol))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"(iposix\ngetpid\n.", "opcode INST"),
        (b"\x82\x01.", "opcode EXT1"),
        (b"ccollections\nOrderedDict\n)\x81.", "opcode NEWOBJ"),
        (b"ctorch\nFloatStorage\n)R.", "neither a tensor nor a dict"),
        (b"})Ns.", "a key that is no name"),
    ],
)
def test_nor_reach_a_class_in_another_way(data, why):
    with pytest.raises(PickleError, match=why):
        unpickle(data)


def test_plain_values_are_as_pickle_reads_them():
    rng = random.Random(0)

    def value(depth):
        items = [value(depth - 1) for _ in range(rng.randrange(6) if depth else 0)]
        plain = [None, True, False, rng.random(), "é" * rng.randrange(300)]
        number = rng.choice([1, -1]) * rng.getrandbits(rng.randrange(70))
        containers = [items, tuple(items), dict(enumerate(items)), [items, items]]
        return rng.choice(containers if depth else [*plain, number, number])

    for _ in range(100):
        original = value(rng.randrange(4))
        assert unpickle(pickle.dumps(original, rng.choice([2, 4]))) == original


def damaged(data, rng, places):
    changed = bytearray(data)
    for place in rng.sample(places, rng.randint(1, 3)):
        changed[place] = rng.choice([0, 255, rng.randrange(256), rng.choice(data)])
    return bytes(changed[: rng.choice(places)] if rng.random() < 0.2 else changed)


def test_a_damaged_pickle_gives_data_or_our_error():
    data = zipfile.ZipFile(io.BytesIO(checkpoint(WEIGHT, shape=(2, 3), strides=(3, 1))))
    data, rng, refused = data.read("x/data.pkl"), random.Random(0), 0
    for _ in range(3000):
        try:
            unpickle(damaged(data, rng, range(len(data))))
        except PickleError:
            refused += 1
    assert 2000 < refused < 3000


def test_a_damaged_archive_gives_the_right_weights_or_our_error(path):
    data, rng, refused = path.read_bytes(), random.Random(0), 0
    places = [place for place, byte in enumerate(data) if byte]
    for number in range(500):
        (copy := path.with_name(f"{number}.nemo")).write_bytes(damaged(data, rng, places))
        try:
            assert read_all(copy)[2:] == WHOLE[2:]
        except ModelError as error:
            assert str(copy) in str(error) and "\n" not in str(error)
            refused += 1
    assert 300 < refused < 500


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: b"<html>Not found</html>", "not a .nemo archive"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "LFS pointer"),
        (lambda data: data[: data.index(WEIGHT.tobytes())], "unexpected end of data"),
        (lambda data: data[: data.index(b"./model_weights")], "no 'model_weights.ckpt'"),
        (lambda data: data.replace(WEIGHT.tobytes(), (-WEIGHT).tobytes()), "fails its checksum"),
        (lambda data: data.replace(b"speaker_map:", b"speaker_map["), "not a mapping"),
        (lambda data: data.replace(b'"Leo": 1', b'"Leo": 2'), "does not count from 0"),
    ],
)
def test_an_error_names_its_cause(path, change, why):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ModelError, match=why):
        read_all(path)


@pytest.mark.parametrize(
    ("name", "kind", "why"),
    [
        ("../outside", tarfile.REGTYPE, "leads out of the archive"),
        ("/outside", tarfile.REGTYPE, "leads out of the archive"),
        ("./link", tarfile.SYMTYPE, "not a plain file"),
    ],
)
def test_a_member_that_points_elsewhere(path, name, kind, why):
    with tarfile.open(path, "a") as tar:
        member = tarfile.TarInfo(name)
        member.type = kind
        tar.addfile(member)
    with pytest.raises(ModelError, match=why):
        Archive.open(path)
