openapi: 3.1.0
info:
  title: mynah-cluster
  summary: Streaming text-to-speech, compatible with OpenAI's speech API.
  license: {name: MIT, identifier: MIT}
security: [{}, {bearer: []}, {header: []}]

paths:
  /v1/audio/speech:
    post:
      summary: Speak a text, as a stream unless stream is false
      requestBody: {$ref: "#/components/requestBodies/Speech"}
      responses: &speech_responses
        "200": {$ref: "#/components/responses/Speech"}
        default: &error {$ref: "#/components/responses/Error"}
  /v1/tts:
    post:
      summary: Speak a text, as a whole file unless stream is true
      requestBody: {$ref: "#/components/requestBodies/Speech"}
      responses: *speech_responses
  /tts/bytes:
    post:
      summary: Speak a text as a stream of raw audio, in Cartesia's shape
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [transcript]
              description: The fields of the first message of a context on /tts/websocket.
              properties:
                transcript: {type: string, maxLength: 100000}
                model_id: {type: string}
                voice: {type: [object, string]}
                language: {type: string}
                output_format:
                  type: object
                  properties:
                    container: {enum: [raw]}
                    encoding: {enum: [pcm_s16le, pcm_f32le, pcm_mulaw, pcm_alaw]}
                    sample_rate: {type: integer, minimum: 8000, maximum: 48000}
      responses: *speech_responses
  /tts/websocket:
    get:
      summary: Speak text as it is written, in a subset of Cartesia's WebSocket protocol
      parameters:
        - {name: api_key, in: query, schema: {type: string}}
      responses:
        "101": {description: The WebSocket is open}
        default: *error

  /v1/voices: &voices
    get:
      summary: List the voices
      parameters:
        - &model {name: model, in: query, schema: {type: string}}
        - {name: legacy, in: query, schema: {type: boolean, description: List only the names}}
      responses:
        "200":
          description: Each name once, under the model that it routes to
          content: {application/json: {schema: {$ref: "#/components/schemas/Voices"}}}
        default: *error
    post:
      summary: Clone a voice from a recording, or import one that pocket-tts exported
      parameters:
        - {name: name, in: query, schema: &name {type: string, maxLength: 64}}
        - *model
        - name: seconds
          in: query
          schema: &seconds {type: number, minimum: 1, maximum: 30, description: How much of the recording to use}
        - {name: consent, in: query, schema: &consent {type: string, description: Stored and not checked}}
      requestBody:
        required: true
        description: Up to 25 MiB. The file is recognised by its content.
        content:
          application/octet-stream: {schema: &binary {type: string, format: binary}}
          multipart/form-data:
            schema:
              type: object
              properties:
                file: *binary
                audio_sample: {<<: *binary, description: OpenAI's name for file}
                name: *name
                model: {type: string}
                seconds: *seconds
                consent: *consent
      responses:
        "201": &voice
          description: The voice
          content: {application/json: {schema: {$ref: "#/components/schemas/Voice"}}}
        default: *error
  /v1/audio/voices: *voices
  /v1/voices/{name}: &one_voice
    parameters: &named
      - {name: name, in: path, required: true, schema: {type: string}}
    get:
      summary: Describe a voice
      responses: {"200": *voice, default: *error}
    delete:
      summary: Delete a cloned voice
      responses:
        "200":
          description: It is gone
          content:
            application/json:
              schema:
                type: object
                required: [id, object, deleted]
                properties:
                  id: {type: string}
                  object: {const: audio.voice.deleted}
                  deleted: {const: true}
        default: *error
  /v1/audio/voices/{name}: *one_voice

  /v1/models:
    get:
      summary: List the models, in OpenAI's shape
      responses:
        "200":
          description: The models, the default first
          content:
            application/json:
              schema:
                type: object
                required: [object, data]
                properties:
                  object: {const: list}
                  data: &models {type: array, items: {$ref: "#/components/schemas/Model"}}
        default: *error
  /v1/models/{name}:
    parameters: *named
    get:
      summary: Describe a model
      responses:
        "200":
          description: The model
          content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}
        default: *error
  /v1/audio/models:
    get:
      summary: List the models, in Open WebUI's shape
      responses:
        "200":
          description: The models, the default first
          content:
            application/json:
              schema: {type: object, required: [models], properties: {models: *models}}
        default: *error

  /health:
    get:
      summary: Whether the cluster can speak
      security: []
      responses:
        "200": &health
          description: Where keys are set, a caller without one gets the status alone
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
        "503": *health
  /metrics:
    get:
      summary: The whole cluster's metrics
      responses:
        "200": {description: In Prometheus's text format, content: {text/plain: {}}}
        default: *error
  /openapi.json:
    get:
      summary: This document
      security: []
      responses:
        "200": {description: OpenAPI 3.1, content: {application/json: {schema: {type: object}}}}
  /:
    get:
      summary: The playground for a browser, and otherwise the routes
      security: []
      responses:
        "200":
          description: Chosen by the Accept header
          content:
            text/html: {}
            application/json: {schema: {$ref: "#/components/schemas/Routes"}}
  /v1:
    get:
      summary: The routes
      security: []
      responses:
        "200":
          description: The version and the routes
          content: {application/json: {schema: {$ref: "#/components/schemas/Routes"}}}
  /playground/{name}:
    parameters: *named
    get:
      summary: A file of the playground
      security: []
      responses: {"200": {description: The file}, default: *error}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    header: {type: apiKey, in: header, name: X-API-Key}

  requestBodies:
    Speech:
      required: true
      description: Up to 1 MiB. Unknown fields are ignored, and null means absent.
      content: {application/json: {schema: {$ref: "#/components/schemas/Speech"}}}

  responses:
    Speech:
      description: Mono audio. A failure after the status drops the connection.
      headers:
        X-Request-Id: &text {schema: {type: string}}
        X-Model: {<<: *text, description: Percent-encoded}
        X-Voice: {<<: *text, description: Percent-encoded}
        X-Seed: &whole {schema: {type: integer}}
        X-Sample-Rate: *whole
        X-Bits-Per-Sample: {<<: *whole, description: Absent for lossy compression}
        X-Channels: *whole
        X-Ignored-Parameters: {<<: *text, description: Given and not used by this model}
        X-Finish-Reason: {description: Whole files only, schema: {enum: [done, capped]}}
      content:
        audio/mpeg: {}
        audio/ogg: {}
        audio/aac: {}
        audio/flac: {}
        audio/wav: {}
        audio/pcm: {}
        audio/PCMU: {}
        audio/PCMA: {}
        text/event-stream:
          schema: {type: string, description: speech.audio.delta events and then speech.audio.done}
    Error:
      description: A 503 has Retry-After
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Speech:
      type: object
      anyOf: [{required: [input]}, {required: [text]}]
      properties:
        input: &input {type: string, minLength: 1, maxLength: 100000}
        text: {<<: *input, description: The same as input}
        model: {type: string, description: A model or its engine, examples: [kokoro]}
        voice: &speaker
          oneOf:
            - {type: string, description: A name or a mix, examples: ["af_bella(2)+af_sky(1)"]}
            - {type: integer}
            - {type: object, required: [id], properties: {id: {type: string}}}
        speaker: {<<: *speaker, description: The same as voice}
        language: {type: string, examples: [en-GB], description: By default the voice's}
        lang_code: {type: string, examples: [b], description: "With the model kokoro, the language or its letter"}
        response_format:
          enum: [mp3, opus, aac, flac, wav, pcm, mulaw, alaw]
          description: By default pcm if stream is true, mp3 for OpenAI's model names, else wav; always mp3 for the model kokoro
        stream: {type: boolean}
        stream_format: {enum: [audio, sse], default: audio}
        speed: {type: number, minimum: 0.25, maximum: 4, default: 1}
        sample_rate:
          type: integer
          minimum: 8000
          maximum: 48000
          description: By default 24000, or 8000 for mulaw and alaw
        normalize: {type: boolean, default: true}
        segment_pause: {type: number, minimum: 0, maximum: 2, description: Seconds of silence between segments}
        seed: {type: integer, minimum: -1, maximum: 9223372036854775807, default: 42, description: -1 draws one}
        temperature: {type: number, minimum: 0, maximum: 2}
        top_k: {type: integer, minimum: 1, maximum: 100000}
        max_steps: {type: integer, minimum: 1, maximum: 10000000, description: The most audio in units of 80 ms}
        instructions: {type: string, description: No model uses it}
        normalization_options:
          type: object
          properties: {normalize: {type: boolean, description: "With the model kokoro, the same as normalize"}}
        volume_multiplier: {type: number, description: &unsupported Kokoro-FastAPI's; it has no effect}
        return_download_link: {type: boolean, description: *unsupported}
        allow_voice_tags: {type: boolean, description: *unsupported}

    Voice:
      type: object
      required: [id, name, object, model, languages, custom]
      properties:
        id: {type: string}
        name: {type: string}
        object: {const: audio.voice}
        model: {type: string}
        language: {type: [string, "null"], description: That it speaks unless a request names another}
        languages: &strings {type: array, items: {type: string}}
        custom: {type: boolean, description: Whether it was cloned}
        index: {type: integer, description: Of a preset within its model}
        licence: {type: [string, "null"]}
        type: {const: audio_sample}
        status: {const: ready}
        frames: {type: integer, description: The length of its prompt in units of 80 ms}
        created_at: {type: integer}
        cut: {type: boolean, description: Whether the recording was longer than what was used}
        warnings: *strings
    Voices:
      type: object
      required: [voices, default, builtin, custom]
      properties:
        voices: {type: array, items: {oneOf: [{$ref: "#/components/schemas/Voice"}, {type: string}]}}
        default: {type: string}
        builtin: *strings
        custom: *strings

    Model:
      type: object
      required: [id, object]
      properties:
        id: {type: string}
        name: {type: string}
        object: {const: model}
        created: {type: integer}
        owned_by: {type: string}
        languages: *strings
        sample_rate: {type: integer}
        precision: {enum: [f32, int8, f16, mixed]}
        weights: {enum: [released, local, stand-in]}
        parameters: *strings
        default_voice: {type: string}
        clones_from: {type: array, items: {enum: [clip, export]}}
        mixes_voices: {type: boolean}
        fingerprint: {type: string, description: Equal fingerprints give equal audio}

    Health:
      type: object
      required: [status]
      properties:
        status: {enum: [ok, degraded, unavailable]}
        version: {type: string}
        models: *strings
        queued: {type: integer}
        ended: {type: object, additionalProperties: {type: integer}}
        workers:
          type: array
          items:
            type: object
            properties:
              pid: {type: integer}
              host: {type: string}
              cpus: {type: array, items: {type: integer}}
              model: {type: string}
              slots: {type: integer}
              active: {type: integer}
              device: {enum: [cpu, cuda]}
              precision: {enum: [f32, int8, f16, mixed]}
              perf_options: {type: array, items: {type: string}}

    Routes:
      type: object
      properties: {name: {type: string}, version: {type: string}, routes: *strings}

    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, param, code]
          properties:
            message: {type: string}
            type: {enum: [invalid_request_error, server_error]}
            param: {type: [string, "null"]}
            code: {type: string}
