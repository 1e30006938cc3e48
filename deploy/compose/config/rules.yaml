version: 1
admin: 127.0.0.1:8878 # for the health check, and out of the agent's reach

credentials:
  github: { type: bearer, secret: { env: GITHUB_TOKEN } }

rules:
  - { origin: https://api.github.com, methods: [GET], credential: github }
