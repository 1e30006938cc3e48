# The module proxy and the checksum database.
takes: [origin]
rules:
  - { id: modules, when: [public], origin: proxy.golang.org, methods: [GET, HEAD] }
  # Large modules are redirected here. The rest of this host is other people's buckets.
  - { id: files, when: [public], origin: storage.googleapis.com, methods: [GET, HEAD], paths: [/proxy-golang-org-prod/**] }
  - { id: sums, when: [public], origin: sum.golang.org, methods: [GET, HEAD], paths: [/latest, /lookup/**, /tile/**] }
  - id: mirror
    when: [mirror]
    credential: true
    methods: [GET, HEAD]
    paths: ["{base}/**"]
