// Makes the state, gives it to the views, and polls the server.

import { Catalog } from "./state/catalog.js";
import { Clones } from "./state/clones.js";
import { Connection } from "./state/connection.js";
import { Downloader } from "./state/downloader.js";
import { Draft } from "./state/draft.js";
import { Notices } from "./state/notices.js";
import { Player } from "./state/player.js";
import { settingsOf } from "./state/settings.js";
import { setUpAudio } from "./views/audio.js";
import { setUpCloneJobs } from "./views/clone-jobs.js";
import { hasSample, setUpCloning } from "./views/cloning.js";
import { setUpCurl } from "./views/curl.js";
import { setUpDownload } from "./views/download.js";
import { setUpKey } from "./views/key.js";
import { setUpMix } from "./views/mix.js";
import { setUpSpeech } from "./views/speech.js";
import { setUpVoices } from "./views/voices.js";
import { setUpWorkers } from "./views/workers.js";

const HEALTH_PERIOD_MS = 1000;
const VOICES_PERIOD_MS = 3000;

const notices = new Notices();
const connection = new Connection();
const catalog = new Catalog();
const draft = new Draft();
const player = new Player(notices);
const sampler = new Player(notices);
const downloader = new Downloader(notices);
const clones = new Clones({ catalog, draft, notices });
const settings = () => settingsOf(draft.values, catalog);

/** Calls `listener` when `source` changes in a way that alters the result of `summary`. */
function onChange(source, summary, listener) {
  let last = summary();
  source.subscribe(() => {
    const [before, now] = [last, (last = summary())];
    if (now !== before) listener(now);
  });
}

/** Repeats a task while the tab is visible. */
async function poll(task, periodMs) {
  for (;;) {
    while (document.hidden) {
      await new Promise((wake) => {
        document.addEventListener("visibilitychange", wake, { once: true });
      });
    }
    await task();
    await new Promise((wake) => setTimeout(wake, periodMs));
  }
}

// One sound at a time.
onChange(player, () => player.isPlaying, (isPlaying) => isPlaying && sampler.stop());
onChange(sampler, () => sampler.isPlaying, (isPlaying) => isPlaying && player.silence());

// No message outlives its cause.
connection.subscribe(() => notices.review(connection.problems));
onChange(player, () => player.synthesis, () => downloader.forget());
draft.subscribe(() => {
  for (const place of [player, sampler, clones]) notices.clearRefusal(place);
  downloader.forget();
});

addEventListener("beforeunload", (event) => {
  const wouldLose = !draft.isSaved || hasSample() || clones.isUnfinished || downloader.isBusy;
  if (wouldLose) event.preventDefault();
});

const app = { catalog, clones, connection, downloader, draft, notices, player, sampler, settings };
setUpKey(app);
setUpSpeech(app);
setUpMix(app);
setUpVoices(app);
setUpAudio(app);
setUpDownload(app);
setUpCurl(app);
setUpCloning(app);
setUpCloneJobs(app);
setUpWorkers(app);

// The server logs each refusal, so one is enough until the key changes.
const isRefused = () => connection.isLocked && catalog.error?.kind === "unauthorized";
const listVoices = () => isRefused() || catalog.refresh();
onChange(connection, () => connection.problems.join(), listVoices);
poll(() => connection.check(), HEALTH_PERIOD_MS);
poll(listVoices, VOICES_PERIOD_MS);
