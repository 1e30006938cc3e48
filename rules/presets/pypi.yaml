# The simple and JSON indexes, and the files that they link to.
takes: [origin]
rules:
  - { id: index, when: [public], origin: pypi.org, methods: [GET, HEAD], paths: [/simple/**, /pypi/**] }
  - { id: files, when: [public], origin: files.pythonhosted.org, methods: [GET, HEAD], paths: [/packages/**] }
  - id: mirror
    when: [mirror]
    credential: true
    methods: [GET, HEAD]
    paths: ["{base}/**"]
