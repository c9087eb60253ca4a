from mynah_cluster.worker.scheduler import Listener, next_realtime_width, pick


def holding(seconds, credit=5):
    return Listener(live=True, credit=credit, due=seconds)


def picked(width=8, now=0, **listeners):
    return pick({listener: name for name, listener in listeners.items()}, width, now)


def test_the_listener_nearest_to_silence_goes_first():
    assert picked(2, a=holding(9), b=holding(0.5), c=holding(3)) == ["b", "c"]


def test_it_never_idles_to_keep_pace_with_the_clock():
    assert picked(a=holding(600)) == ["a"]


def test_a_stream_without_credit_waits_and_holds_up_nobody():
    assert picked(a=holding(0, credit=0), b=holding(9)) == ["b"]


def test_the_comfortable_sit_out_while_someone_is_near_silence():
    assert picked(a=holding(0.1), b=holding(0.8), c=holding(4)) == ["a", "b"]


def test_the_comfortable_join_as_far_as_the_step_beats_real_time():
    listeners = {holding(seconds): seconds for seconds in (0.1, 1.5, 1.6, 1.7)}
    assert pick(listeners, width=8, now=0, realtime_width=3) == [0.1, 1.5, 1.6]


def test_the_realtime_width_follows_the_measured_pace():
    assert next_realtime_width(2, rows=2, pace=0.4) == 3
    assert next_realtime_width(4, rows=4, pace=0.79) == 4
    assert next_realtime_width(4, rows=1, pace=0.3) == 4
    assert next_realtime_width(4, rows=8, pace=1.5) == 4
    assert next_realtime_width(4, rows=3, pace=0.9) == 2
    assert next_realtime_width(1, rows=1, pace=5) == 1
    assert next_realtime_width(320, rows=320, pace=0.2) == 340


def test_a_whole_file_job_uses_the_slack_but_does_not_starve():
    job = Listener.arriving(live=False, credit=5, now=0)
    assert picked(job=job, a=holding(0.1)) == ["a"]
    assert picked(job=job, a=holding(1)) == ["a", "job"]
    assert picked(1, now=3, job=job, a=holding(3.1)) == ["job"]


def test_a_download_that_is_far_ahead_shares_the_slack_with_a_whole_file_job():
    listeners = {
        name: Listener.arriving(name == "download", 999, 0) for name in ("download", "job")
    }
    listeners["download"].served(300, now=0)
    turns = []
    for step in range(1, 11):
        turns += picked(1, now=step / 10, **listeners)
        listeners[turns[-1]].served(1, now=step / 10)
    assert turns.count("download") == turns.count("job") == 5


def test_a_player_starts_with_its_first_audio_and_resumes_after_a_stall():
    listener = Listener.arriving(live=True, credit=5, now=10)
    for now, due in [(10.0, 11.0), (10.5, 12.0), (20.0, 21.0)]:
        listener.served(1, now)
        assert listener.due == due
    assert listener.credit == 2
