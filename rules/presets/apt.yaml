# Indexes and packages. A flat repository has no dists/ or pool/, so all beneath the mirror's URL is open.
takes: [origin]
needs: [origin]
rules:
  - id: mirror
    when: [mirror]
    credential: true
    methods: [GET, HEAD]
    paths: ["{base}/**"]
