# Prometheus alert rules, for a scrape job named mynah with one target for each cell.
groups:
  - name: mynah
    rules:
      - alert: MynahDown
        expr: up{job="mynah"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or its router does not"

      - alert: MynahModelHasNoWorker
        expr: mynah_workers == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} has no worker"

      - alert: MynahCellHasNoWorker
        expr: mynah_capacity == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has no worker at all"

      - alert: MynahEngineFails
        expr: rate(mynah_failures_total[10m]) > 0.01 * rate(mynah_responses_total[10m])
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} fails over 1% as many streams as it speaks"

      - alert: MynahResponsesAborted
        expr: rate(mynah_aborts_total[10m]) > 0.01 * rate(mynah_responses_total[10m])
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Over 1% of {{ $labels.model }}'s responses break off"

      - alert: MynahListenersStall
        expr: rate(mynah_stalls_total[10m]) > 0.01 * rate(mynah_responses_total[10m])
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Over 1% of {{ $labels.model }}'s streams stall; lower --max-streams"

      - alert: MynahRefusing
        expr: rate(mynah_refusals_total[10m]) > 0.05 * rate(mynah_responses_total[10m])
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }} refuses over 5% as many requests as it serves; add a host"

      - alert: MynahFirstAudioSlow
        expr: histogram_quantile(0.95, rate(mynah_first_audio_seconds_bucket[10m])) > 0.5
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }}'s first audio p95 is over 500 ms"

      - alert: MynahNearRealTime
        expr: histogram_quantile(0.95, rate(mynah_stream_rtf_bucket[10m])) > 0.9
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }}'s RTF p95 is over 0.9, so stalls are near"

      - alert: MynahRestartLoop
        expr: increase(mynah_restarts_total[15m]) > 5
        labels: {severity: ticket}
        annotations:
          summary: "The {{ $labels.process }} of {{ $labels.host }} keeps restarting"

      - alert: MynahRambling
        expr: rate(mynah_length_cap_hits_total[30m]) > 0.02 * rate(mynah_responses_total[30m])
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }} often fails to stop; look for a bad cloned voice"

      - alert: MynahWorkerMemory
        expr: mynah_worker_memory_bytes > 2 * 2^30
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "A worker of {{ $labels.host }} holds over 2 GiB"
