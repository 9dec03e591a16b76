version: 1
name: gemini
summary: Gemini CLI 0.72.0
memory: 4g

build:
  npm:
    - name: "@google/gemini-cli"
      version: 0.72.0
      integrity: sha512-xPmxRGr5Aur4/Kru8qdLNYxpXgc68UcHeQiu4Kt96HqH+5SMU32ND66tZCtgTkYeCC2uKrGP6MzIepOk/yl5ww==
      into: /opt/gemini
    # It needs Node 20, which Debian 12 lacks and Node's makers do not put on npm. Bun's makers do.
    - name: "@oven/bun-linux-x64-baseline"
      version: 1.4.5
      integrity: sha512-s8yMwYcFnnrA178gji0gZbkE2WVDej/Ti1x770oPfihxyRxSMNhGhiAQNXV53aDeraZxksdvKV/RAdQBCd0qPA==
      into: /opt/bun
  files:
    - path: /usr/local/bin/gemini
      mode: 755
      content: |
        #!/bin/sh
        exec /opt/bun/bin/bun --no-env-file --no-install /opt/gemini/bundle/gemini.js "$@"
    # With a base URL and no chosen type, it would pick one that it then rejects.
    - path: /etc/gemini-cli/system-defaults.json
      content: |
        {"security": {"auth": {"selectedType": "gemini-api-key"}},
         "privacy": {"usageStatisticsEnabled": false},
         "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}

command: [gemini, --yolo]
env:
  GEMINI_CLI_TRUST_WORKSPACE: "true"
  GEMINI_CLI_NO_RELAUNCH: "true"

routes:
  - name: gemini
    upstream: https://generativelanguage.googleapis.com
    secret: GEMINI_API_KEY
    header: x-goog-api-key
    methods: [POST]
    paths:
      - /v1beta/models/*:generateContent
      - /v1beta/models/*:streamGenerateContent
      - /v1beta/models/*:countTokens
    base_url_env: GOOGLE_GEMINI_BASE_URL
