# The routes and their responses. openapi.py adds the fields of requests, and the WebSockets.
openapi: 3.1.0
info:
  title: mynah-cluster
  summary: Streaming text-to-speech, compatible with OpenAI's speech API.
  license: {name: MIT, identifier: MIT}
security: [{}, {bearer: []}, {header: []}, {elevenlabs: []}]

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
      summary: Speak a text as a stream of raw audio, wav or mp3, in Cartesia's shape
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CartesiaSpeech"}}}
      responses: *speech_responses
  /tts/sse:
    post:
      summary: Speak a text as server-sent events, in Cartesia's shape
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CartesiaEvents"}}}
      responses:
        "200":
          description: Events of the types chunk and timestamps, and then done or error
          content: {text/event-stream: {}}
        default: *error
  /dev/captioned_speech:
    post:
      summary: Speak a text with its word times, in Kokoro-FastAPI's shape
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CaptionedSpeech"}}}
      responses:
        "200":
          description: One object a line, or with stream false one in all
          content: {application/json: {schema: {$ref: "#/components/schemas/Captioned"}}}
        default: *error

  /voices:
    get:
      summary: List the voices by name, in Cartesia's shape
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [data, has_more]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/CartesiaVoice"}}
                  has_more: {type: boolean}
                  next_page: {type: [string, "null"]}
        default: *error
  /voices/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    get: &cartesia_get
      summary: Describe a voice, in Cartesia's shape
      responses: &cartesia_voice
        "200":
          description: The voice
          content: {application/json: {schema: {$ref: "#/components/schemas/CartesiaVoice"}}}
        default: *error
    delete: &cartesia_delete
      summary: Delete a cloned voice
      responses: {"204": {description: It is gone}, default: *error}
  /voices/clone:
    post:
      summary: Clone a voice from a recording, in Cartesia's shape
      requestBody:
        required: true
        content: {multipart/form-data: {schema: {$ref: "#/components/schemas/VoiceForm"}}}
      responses: *cartesia_voice
    get: {<<: *cartesia_get, summary: Describe the voice that is named clone}
    delete: {<<: *cartesia_delete, summary: Delete the voice that is named clone}

  /v1/voices: &voices
    get:
      summary: List the voices
      parameters:
        - {name: model, in: query, schema: {type: string}}
        - {name: legacy, in: query, schema: {type: boolean, description: List only the names}}
      responses:
        "200":
          description: Each name once, under the model that it routes to
          content: {application/json: {schema: {$ref: "#/components/schemas/Voices"}}}
        default: *error
    post:
      summary: Clone a voice from a recording, or import one that pocket-tts exported
      requestBody:
        required: true
        description: Up to 25 MiB. The file is recognised by its content.
        content:
          application/octet-stream: {schema: &binary {type: string, format: binary}}
          multipart/form-data: {schema: {$ref: "#/components/schemas/VoiceForm"}}
      responses:
        "201": &voice
          description: The voice
          content: {application/json: {schema: {$ref: "#/components/schemas/Voice"}}}
        default: *error
  /v1/audio/voices: *voices
  /v1/voices/{name}: &one_voice
    parameters: &named
      - {name: name, in: path, required: true, schema: {type: string}}
    get: &get_voice
      summary: Describe a voice
      responses: {"200": *voice, default: *error}
    delete: &delete_voice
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
                  status: {const: ok, description: For ElevenLabs' clients}
        default: *error
  /v1/audio/voices/{name}: *one_voice

  /v1/models:
    get:
      summary: List the models, in OpenAI's shape
      description: A request with xi-api-key, or from ElevenLabs' SDK, gets a bare array.
      responses:
        "200":
          description: The models, the default first
          content:
            application/json:
              schema:
                oneOf:
                  - type: object
                    required: [object, data]
                    properties:
                      object: {const: list}
                      data: &models {type: array, items: {$ref: "#/components/schemas/Model"}}
                  - {type: array, items: {$ref: "#/components/schemas/ElevenLabsModel"}}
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

  /v1/text-to-speech/{voice_id}:
    post: &elevenlabs_speech
      summary: Speak a text as a whole file, in ElevenLabs' shape
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ElevenLabsSpeech"}}}
      responses: *speech_responses
  /v1/text-to-speech/{voice_id}/stream:
    post: {<<: *elevenlabs_speech, summary: "Speak a text as a stream, in ElevenLabs' shape"}
  /v1/text-to-speech/{voice_id}/with-timestamps:
    post:
      <<: *elevenlabs_speech
      summary: Speak a text as a whole file, with the times of its characters
      responses:
        "200":
          description: With the headers of any speech
          content: {application/json: &aligned {schema: {$ref: "#/components/schemas/AlignedAudio"}}}
        default: *error
  /v1/text-to-speech/{voice_id}/stream/with-timestamps:
    post:
      <<: *elevenlabs_speech
      summary: Speak a text as a stream, with the times of its characters
      responses:
        "200":
          description: An object on each line. A failure after the status drops the connection.
          content: {application/x-ndjson: *aligned}
        default: *error
  /v2/voices:
    get:
      summary: Search the voices, in ElevenLabs' shape
      parameters:
        - {name: voice_ids, in: query, schema: {type: array, items: {type: string}}}
      responses:
        "200":
          description: A page of the voices that fit
          content: {application/json: {schema: {$ref: "#/components/schemas/VoicePage"}}}
        default: *error
  /v1/voices/add:
    post:
      summary: Clone a voice, in ElevenLabs' shape
      requestBody:
        required: true
        content: {multipart/form-data: {schema: {$ref: "#/components/schemas/VoiceForm"}}}
      responses: {"200": *voice, default: *error}
    get: {<<: *get_voice, summary: Describe the voice named add}
    delete: {<<: *delete_voice, summary: Delete the voice named add}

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

x-websocket:
  parameters:
    - {name: api_key, in: query, schema: {type: string}}
  responses:
    "101": {description: The WebSocket is open}
    default: *error

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    header: {type: apiKey, in: header, name: X-API-Key}
    elevenlabs: {type: apiKey, in: header, name: xi-api-key}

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
        X-Ignored-Parameters: {<<: *text, description: Fields and SSML that had no effect}
        X-Timestamps:
          description: Whether word times are the model's own, if any were asked for
          schema: &timestamps {enum: [exact, estimated]}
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
          schema:
            type: string
            description: The events speech.audio.delta, .timestamps and .subtitles, and then .done
        application/json: {schema: {$ref: "#/components/schemas/TimedSpeech"}}
        application/x-subrip: {}
        text/vtt: {}
    Error:
      description: A 429 or a 503 has Retry-After
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Speech:
      type: object
      anyOf: [{required: [input]}, {required: [text]}]
    TimedSpeech:
      type: object
      required: [audio, words, timestamps]
      properties:
        audio: {type: string, contentEncoding: base64}
        words:
          type: array
          items:
            type: object
            description: A written word, in seconds from the start of the audio
            properties: {word: {type: string}, start: {type: number}, end: {type: number}}
        timestamps: *timestamps
        subtitles: {type: string}
        format: {type: string}
        sample_rate: {type: integer}
        duration: {type: number}
        model: {type: string}
        voice: {type: string}
        seed: {type: integer}
        finish_reason: {enum: [done, capped]}
    CaptionedSpeech:
      type: object
      anyOf: [{required: [input]}, {required: [text]}]
    Captioned:
      type: object
      required: [audio, audio_format, timestamps]
      properties:
        audio: {type: string, contentEncoding: base64}
        audio_format: {type: string, description: A MIME type}
        timestamps:
          type: array
          items:
            type: object
            properties: {word: {type: string}, start_time: {type: number}, end_time: {type: number}}
    CartesiaVoice:
      type: object
      required: [id, name, language]
      properties:
        id: {type: string}
        name: {type: string}
        description: {type: string, description: Its model}
        tagline: {const: ""}
        language: {type: string}
        locales:
          type: array
          items: {type: object, properties: {locale: {type: string}, is_native: {type: boolean}}}
        is_owner: {type: boolean, description: Whether it was cloned}
        access: {enum: [private, public]}
        visibility: {enum: [owner, all]}
        created_at: {type: string, format: date-time}
        user_id: {const: ""}
        warnings: {type: array, items: {type: string}}
    VoiceForm:
      type: object
      properties:
        file: *binary
        audio_sample: {<<: *binary, description: OpenAI's name for file}
        clip: {<<: *binary, description: Cartesia's name for file}
        files: {type: array, items: *binary, description: ElevenLabs' name. The first is used}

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
        transcript: {type: [string, "null"], description: The words of its recording}
        cut: {type: boolean, description: Whether the recording was longer than what was used}
        warnings: *strings
        voice_id: {type: string, description: "This and the rest are for ElevenLabs' clients"}
        category: {enum: [premade, cloned]}
        labels: {type: object, additionalProperties: {type: string}}
        requires_verification: {const: false}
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
        sample_texts:
          type: object
          description: A greeting in each of its languages, for hearing a voice
          additionalProperties: {type: string}
        sample_rate: {type: integer}
        precision: {enum: [f32, int8, f16, mixed]}
        weights: {enum: [released, local, stand-in]}
        parameters: *strings
        default_voice: {type: string}
        clones_from: {type: array, items: {enum: [clip, export]}}
        needs_transcript: {type: boolean, description: Whether cloning takes the recording's words}
        licence: {type: [string, "null"], description: The terms that using its weights accepts}
        mixes_voices: {type: boolean}
        timestamps: *timestamps
        phonemes:
          type: object
          description: The IPA symbols that it takes, in each language that has any
          additionalProperties: {type: string}
        fingerprint: {type: string, description: Equal fingerprints give equal audio}

    ElevenLabsModel:
      type: object
      required: [model_id, name]
      properties:
        model_id: {type: string}
        name: {type: string}
        can_do_text_to_speech: {const: true}
        can_do_voice_conversion: {const: false}
        maximum_text_length_per_request: {type: integer}
        languages:
          type: array
          items: {type: object, properties: {language_id: {type: string}, name: {type: string}}}
    VoicePage:
      type: object
      required: [voices, has_more, total_count]
      properties:
        voices: {type: array, items: {$ref: "#/components/schemas/Voice"}}
        has_more: {type: boolean}
        total_count: {type: integer}
        next_page_token: {type: [string, "null"]}
    AlignedAudio:
      type: object
      required: [audio_base64]
      properties:
        audio_base64: {type: string}
        alignment: &alignment
          type: [object, "null"]
          properties:
            characters: *strings
            character_start_times_seconds: &seconds {type: array, items: {type: number}}
            character_end_times_seconds: *seconds
        normalized_alignment: *alignment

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
              models: *strings
              loaded: *strings

    Routes:
      type: object
      properties: {name: {type: string}, version: {type: string}, routes: *strings, ok: {const: true}}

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
        detail:
          type: object
          description: For ElevenLabs' clients
          properties: {status: {type: string, description: The code}, message: {type: string}}
