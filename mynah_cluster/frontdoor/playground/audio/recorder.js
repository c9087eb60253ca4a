// Records the microphone, in whichever format the browser writes. The server reads them all.

export const LONGEST_SECONDS = 30; // the most that the server can use

const TICK_MS = 200;
// The filters meant for calls colour a voice, and the clone would copy that.
const UNFILTERED = { echoCancellation: false, noiseSuppression: false };
const INSECURE = "Browsers allow the microphone only over HTTPS or on localhost. Choose a file.";
const REFUSALS = {
  NotAllowedError: "The microphone is blocked. Allow it in this site's settings, or choose a file.",
  NotFoundError: "No microphone was found. Connect one, or choose a file.",
  NotReadableError: "The microphone could not be opened. Another program may be using it.",
};

/** Resolves to the recording once `signal` aborts, the time is up or the microphone goes away. */
export async function record(signal, onTick) {
  const microphone = await openMicrophone();
  let timer;
  try {
    if (signal.aborted) return new Blob();
    const recorder = new MediaRecorder(microphone);
    const recording = new Promise((resolve) => {
      recorder.addEventListener("dataavailable", ({ data }) => resolve(data));
    });
    signal.addEventListener("abort", () => recorder.stop());
    recorder.start();
    const started = performance.now();
    onTick(0);
    timer = setInterval(() => {
      const seconds = (performance.now() - started) / 1000;
      if (seconds < LONGEST_SECONDS) onTick(seconds);
      else recorder.stop();
    }, TICK_MS);
    return await recording;
  } finally {
    clearInterval(timer);
    for (const track of microphone.getTracks()) track.stop();
  }
}

async function openMicrophone() {
  if (!isSecureContext) throw new Error(INSECURE);
  if (navigator.audioSession) navigator.audioSession.type = "auto"; // "playback" forbids recording
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: UNFILTERED });
  } catch (cause) {
    throw new Error(REFUSALS[cause.name] ?? `The microphone failed: ${cause.message}`, { cause });
  }
}
