# yaml-language-server: $schema=./schema.json
#
# Postern refuses every request that no rule here allows.
#   postern check                 validates this file
#   postern explain GET URL       says what would happen to a request
version: 1

# listen: 127.0.0.1:8877

# Who may use the proxy. Without this there is one agent, "default".
# agents:
#   coder: {}

# This file says where each secret is. It never holds one.
credentials:
  # github: { type: bearer, secret: { env: GITHUB_TOKEN } }
  # anthropic: { type: header, name: x-api-key, secret: { env: ANTHROPIC_API_KEY } }

# The first rule that matches applies.
rules:
  - https://example.com

  # - id: github-read
  #   origin: https://api.github.com
  #   methods: [GET, HEAD]
  #   paths: [/repos/acme/**]
  #   credential: github

  # - id: messages
  #   origin: https://api.anthropic.com
  #   methods: [POST]
  #   paths: [/v1/messages]
  #   credential: anthropic

  # A preset stands for the rules that a service needs. "postern check" lists them.
  # - { preset: pypi }

  # A private address is dialled only where a rule admits it.
  # - origin: http://localhost:3000
  #   addresses: [127.0.0.1, "::1"]

# These win over every rule, on redirects too.
deny:
  # - { origin: https://api.github.com, paths: [/repos/*/*/keys/**] }
