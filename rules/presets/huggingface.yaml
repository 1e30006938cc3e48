# Downloading models and data sets. Paths are listed one by one: a GET can also fetch a token that writes.
takes: [repositories]
rules:
  # The client reads a file's hash and size from the redirect itself, so it is not followed here.
  - id: hub
    origin: huggingface.co
    credential: true
    methods: [GET, HEAD]
    paths:
      - /{repository}/resolve/**
      - /datasets/{repository}/resolve/**
      - /api/resolve-cache/models/{repository}/**
      - /api/resolve-cache/datasets/{repository}/**
      - /api/models/{repository}
      - /api/models/{repository}/refs
      - /api/models/{repository}/revision/*
      - /api/models/{repository}/tree/**
      - /api/models/{repository}/xet-read-token/*
      - /api/datasets/{repository}
      - /api/datasets/{repository}/refs
      - /api/datasets/{repository}/revision/*
      - /api/datasets/{repository}/tree/**
      - /api/datasets/{repository}/xet-read-token/*
  - id: paths
    origin: huggingface.co
    credential: true
    methods: [POST]
    paths: ["/api/models/{repository}/paths-info/*", "/api/datasets/{repository}/paths-info/*"]
  # The client brings the short-lived read token that the hub gave it.
  - id: xet
    origin: [cas-server.xethub.hf.co, cas-server.xethub-eu.hf.co]
    methods: [GET, HEAD]
    callerAuth: keep
  - id: files
    origin:
      - cdn-lfs.hf.co
      - cdn-lfs-us-1.hf.co
      - cdn-lfs-eu-1.hf.co
      - cas-bridge.xethub.hf.co
      - transfer.xethub.hf.co
      - transfer.xethub-eu.hf.co
      - "*.cdn.hf.co"
    methods: [GET, HEAD]
