"""FFmpeg's loudness meter, which shares no code with ours."""

import av
import numpy as np
import soxr


def lufs(samples, rate):
    """Return the integrated loudness. Sounds of under 400 ms are repeated, to fill one block."""
    samples = np.resize(samples, max(len(samples), rate // 2)).astype(np.float32)
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=48_000, format="flt", layout="mono")
    graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink"))
    graph.configure()
    # The standard gives its filters for this rate.
    frame = av.AudioFrame.from_ndarray(soxr.resample(samples, rate, 48_000)[None], "flt", "mono")
    frame.sample_rate, frame.pts = 48_000, 0
    graph.push(frame)
    graph.push(None)
    reading = None
    while True:
        try:
            reading = graph.pull().metadata.get("lavfi.r128.I", reading)
        except av.EOFError:
            return float(reading)


def true_peak(samples):
    """Return the peak in dBFS of the waveform at eight times its rate."""
    return 20 * np.log10(np.abs(soxr.resample(samples, 1, 8)).max())
