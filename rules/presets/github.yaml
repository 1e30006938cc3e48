# The API and git, for the given repositories.
takes: [repositories, access, lfsUploads, narrowed]
needs: [repositories]
starter:
  # git takes only Basic, and the API takes it too.
  credential: "{ type: basic, username: x-access-token, secret: { env: GITHUB_TOKEN } }"
  keys: ["repositories: [octocat/Hello-World] # put your own here", "access: read # or write; to push LFS files too, add lfsUploads: true"]
rules:
  - id: api
    origin: api.github.com
    credential: true
    methods: [GET, HEAD]
    paths: ["/repos/{repository}/**", /rate_limit]
    # GitHub links further pages by the repository's number, which a name cannot confine.
    pagination: same-path
    redirects: &downloads
      origins: [codeload.github.com, objects.githubusercontent.com, release-assets.githubusercontent.com]
  # Work on the content. Settings, keys, hooks, secrets, transfer and deletion stay closed.
  - id: api-write
    when: [write]
    origin: api.github.com
    credential: true
    methods: [POST, PUT, PATCH, DELETE]
    paths:
      - /repos/{repository}/check-runs/**
      - /repos/{repository}/comments/**
      - /repos/{repository}/commits/*/comments
      - /repos/{repository}/contents/**
      - /repos/{repository}/git/**
      - /repos/{repository}/issues/**
      - /repos/{repository}/labels/**
      - /repos/{repository}/merges
      - /repos/{repository}/milestones/**
      - /repos/{repository}/pulls/**
      - /repos/{repository}/releases/**
      - /repos/{repository}/statuses/*
  - id: assets
    when: [write]
    origin: uploads.github.com
    credential: true
    methods: [POST]
    paths: ["/repos/{repository}/releases/*/assets"]
  # A query's arguments can name any repository, so only the token can confine it.
  - id: graphql
    when: [narrowed, read]
    origin: api.github.com
    credential: true
    methods: [POST]
    paths: [/graphql]
    graphql: { operations: [query] }
  - id: graphql
    when: [narrowed, write]
    origin: api.github.com
    credential: true
    methods: [POST]
    paths: [/graphql]
    graphql: { operations: [query, mutation] }
  - id: git
    origin: github.com
    credential: true
    methods: [GET, POST]
    paths:
      - /{repository}/info/refs
      - /{repository}/git-upload-pack
      - /{repository}.git/info/refs
      - /{repository}.git/git-upload-pack
      - /{repository}.git/info/lfs/objects/batch
  - id: git-push
    when: [write]
    origin: github.com
    credential: true
    methods: [POST]
    paths:
      - /{repository}/git-receive-pack
      - /{repository}.git/git-receive-pack
      - /{repository}.git/info/lfs/locks/verify
  - id: downloads
    origin: github.com
    credential: true
    methods: [GET, HEAD]
    paths: ["/{repository}/archive/**", "/{repository}/releases/download/**"]
    redirects: *downloads
  - id: raw
    origin: raw.githubusercontent.com
    credential: true
    methods: [GET, HEAD]
    paths: ["/{repository}/**"]
  - { id: lfs, origin: github-cloud.githubusercontent.com, methods: [GET], paths: [/alambic/media/**] }
  # The client brings what the LFS API gave it. The storage path names no repository, so this is opened only on request.
  - id: lfs-upload
    when: [lfsUploads]
    origin: github-cloud.s3.amazonaws.com
    methods: [PUT]
    paths: [/alambic/media/**]
    callerAuth: keep
  - id: lfs-verify
    when: [lfsUploads]
    origin: lfs.github.com
    methods: [POST]
    paths: ["/{repository}/objects/*/verify"]
    callerAuth: keep
