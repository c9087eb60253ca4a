"""The benchmarks' `ptts` peer computes what `pocket-tts` does, so their rates can be compared."""

import torch
import yaml
from pocket_tts import TTSModel
from pocket_tts.modules.stateful_module import init_states

from benchmarks import reference
from tests.support.speech import snr

TEXT = "The quick brown fox jumps over the lazy dog again."
FRAME = 1920


def test_it_makes_the_same_audio_from_the_same_prompt(pocket_folder):
    config = pocket_folder / "config.yaml"
    model = TTSModel.load_model(config=config, temp=0.0)
    prompt = reference.voice_prompt(pocket_folder, yaml.safe_load(config.read_bytes()))
    state = init_states(model.flow_lm, batch_size=1, sequence_length=len(prompt))
    with torch.no_grad():
        model._run_flow_lm_and_increment_step(state, audio_conditioning=torch.tensor(prompt)[None])
    expected = model.generate_audio(state, TEXT).numpy()
    found = reference.load_ptts(pocket_folder, "f32").synth(TEXT, voice="alba", temperature=0.0)

    assert len(found) == len(expected)
    # The two differ in the first frame, and a little once the codec's window of 250 is full.
    assert snr(expected[FRAME : 15 * FRAME], found[FRAME : 15 * FRAME]) > 90
    assert snr(expected, found) > 30
