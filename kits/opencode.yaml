version: 1
name: opencode
summary: OpenCode 1.19.5
memory: 4g

build:
  # The program itself, built for any x86-64 CPU. opencode-ai only picks a package and launches it.
  npm:
    - name: opencode-linux-x64-baseline
      version: 1.19.5
      integrity: sha512-9kA+st3XXtCXMPx5f3Ld1u19uoHTO2u2Btt8a2cqhJ4GIqVbD1mXLevj3LHFEmtuQoFGk+UstGnl38sCqXj5sQ==
      into: /opt/opencode
  files:
    - path: /etc/opencode/opencode.json
      content: |
        {"permission": "allow", "share": "disabled",
         "enabled_providers": ["{env:KOSA8_PROVIDER}"],
         "provider": {"{env:KOSA8_PROVIDER}": {"options": {"baseURL": "{env:KOSA8_MODEL_URL}"}}}}
  setup:
    - ln -s /opt/opencode/bin/opencode /usr/local/bin/opencode

command: [opencode]
env:
  OPENCODE_DISABLE_AUTOUPDATE: "true"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "true"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "true"
  OPENCODE_DISABLE_MODELS_FETCH: "true"

routes:
  - name: model
    upstream: https://api.anthropic.com
    secret: ANTHROPIC_API_KEY
    header: x-api-key
    methods: [POST]
    paths: [/v1/messages]
    base_url_env: KOSA8_MODEL_URL
    base_url_suffix: /v1
    env: {KOSA8_PROVIDER: anthropic}
  - name: model
    upstream: https://api.openai.com
    secret: OPENAI_API_KEY
    methods: [POST]
    paths: [/v1/responses]
    base_url_env: KOSA8_MODEL_URL
    base_url_suffix: /v1
    env: {KOSA8_PROVIDER: openai}
