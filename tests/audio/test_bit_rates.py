import pytest

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.pcm import to_pcm
from mynah_cluster.errors import RequestError
from tests.support.sounds import RATE, speech_like

SECONDS = 3
SPEECH = to_pcm(speech_like(SECONDS))


@pytest.mark.parametrize(
    ("name", "rate", "bit_rate"),
    [
        *(("mp3", 44_100, 32_000), ("mp3", 44_100, 320_000), ("mp3", 22_050, 32_000)),
        *(("mp3", 24_000, 160_000), ("mp3", 8_000, 8_000), ("mp3", 8_000, 64_000)),
        *(("opus", 48_000, 96_000), ("opus", 48_000, 256_000)),
    ],
)
def test_the_body_has_the_bit_rate_that_was_asked_for(name, rate, bit_rate):
    body = Encoder(name, RATE, rate, bit_rate=bit_rate).encode(SPEECH, last=True)
    assert len(body) * 8 / SECONDS == pytest.approx(bit_rate, rel=0.15)


@pytest.mark.parametrize(
    ("name", "rate", "bit_rate", "why"),
    [
        ("mp3", 24_000, 192_000, "160000 for mp3 at 24000 Hz, not 192000"),
        ("mp3", 8_000, 128_000, "64000 for mp3 at 8000 Hz"),
        ("mp3", 44_100, 128, "one of 32000, "),
        ("opus", 48_000, 512_000, "256000 for opus"),
        ("wav", 24_000, 64_000, "for mp3 and opus, not wav"),
    ],
)
def test_one_that_the_codec_would_change_in_silence_is_refused(name, rate, bit_rate, why):
    with pytest.raises(RequestError, match=why):
        Encoder(name, RATE, rate, bit_rate=bit_rate)
