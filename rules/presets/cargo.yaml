# The sparse index, downloads and search.
takes: [origin]
rules:
  - { id: index, when: [public], origin: index.crates.io, methods: [GET, HEAD] }
  - { id: files, when: [public], origin: static.crates.io, methods: [GET, HEAD], paths: [/crates/**] }
  - { id: api, when: [public], origin: crates.io, methods: [GET, HEAD], paths: [/api/v1/crates/**] }
  - id: mirror
    when: [mirror]
    credential: true
    methods: [GET, HEAD]
    paths: ["{base}/**"]
