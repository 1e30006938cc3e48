# Inference only: no files, batches or administration.
starter:
  credential: "{ type: header, name: x-api-key, secret: { env: ANTHROPIC_API_KEY } }"
rules:
  - id: inference
    origin: api.anthropic.com
    credential: true
    methods: [POST]
    paths: [/v1/messages, /v1/messages/count_tokens]
  - { id: models, origin: api.anthropic.com, credential: true, methods: [GET], paths: [/v1/models, /v1/models/*] }
