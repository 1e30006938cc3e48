# Installing, viewing, searching and auditing. The account's own endpoints, such as its tokens, stay closed.
takes: [origin]
needs: [origin]
rules:
  - id: read
    when: [mirror]
    credential: true
    methods: [GET, HEAD]
    paths:
      - "{base}/*"
      - "{base}/*/*"
      - "{base}/*/-/**"
      - "{base}/@*/**"
      - "{base}/-/package/*/dist-tags"
      - "{base}/-/v1/search"
      - "{base}/-/npm/v1/keys"
      - "{base}/-/npm/v1/attestations/**"
  - id: audit
    when: [mirror]
    credential: true
    methods: [POST]
    paths:
      - "{base}/-/npm/v1/security/advisories/bulk"
      - "{base}/-/npm/v1/security/audits"
      - "{base}/-/npm/v1/security/audits/quick"
