# Pulling images, and with `access: write` pushing them. Nothing can be deleted.
takes: [repositories, access]
rules:
  - id: pull
    when: [login]
    credential: true
    <<: &pull
      origin: registry-1.docker.io
      methods: [GET, HEAD]
      paths:
        - /v2/
        - /v2/{repository}/manifests/*
        - /v2/{repository}/blobs/*
        - /v2/{repository}/referrers/*
        - /v2/{repository}/tags/list
      redirects:
        origins:
          - production.cloudflare.docker.com
          - production.cloudfront.docker.com
          - docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com
  # Without a record, the client fetches an anonymous token and brings it.
  - { id: pull, when: [anonymous], callerAuth: keep, <<: *pull }
  - { id: token, when: [anonymous], origin: auth.docker.io, methods: [GET], paths: [/token] }
  - id: push
    when: [write]
    origin: registry-1.docker.io
    credential: true
    methods: [GET, POST, PUT, PATCH]
    paths: ["/v2/{repository}/blobs/uploads/**", "/v2/{repository}/manifests/*"]
