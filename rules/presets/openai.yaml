# Inference only: no files, stored responses, batches, fine-tuning or administration.
starter:
  credential: "{ type: bearer, secret: { env: OPENAI_API_KEY } }"
rules:
  - id: inference
    origin: api.openai.com
    credential: true
    methods: [POST]
    paths:
      - /v1/responses
      - /v1/responses/compact
      - /v1/responses/input_tokens
      - /v1/chat/completions
      - /v1/completions
      - /v1/embeddings
      - /v1/moderations
      - /v1/images/generations
      - /v1/images/edits
      - /v1/audio/speech
      - /v1/audio/transcriptions
      - /v1/audio/translations
  - { id: models, origin: api.openai.com, credential: true, methods: [GET], paths: [/v1/models, /v1/models/*] }
