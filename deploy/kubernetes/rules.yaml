version: 1
admin: 0.0.0.0:8878
cluster: { url: { env: VALKEY_URL } }

credentials:
  github: { type: bearer, secret: { file: /run/secrets/credentials/github }, placeholders: [GITHUB_TOKEN] }

rules:
  - { origin: https://api.github.com, methods: [GET], credential: github }
