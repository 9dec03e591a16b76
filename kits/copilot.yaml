version: 1
name: copilot
summary: GitHub Copilot CLI 1.0.102, with your own model key
memory: 4g

build:
  # The program itself. @github/copilot only picks this package and launches it.
  npm:
    - name: "@github/copilot-linux-x64"
      version: 1.0.102
      integrity: sha512-eGHPbsP0p2QgfVZCjtbGBFZPBOJQ0DN7xIbBRAo7oG8b1zfLirQIdfI4h8Iy68Dv2cKJGJZg2/EO7W7KpIMJOw==
      into: /opt/copilot
  setup:
    - ln -s /opt/copilot/copilot /usr/local/bin/copilot
    # Its first run unpacks the rest of it.
    - runuser -u agent -- env HOME=/home/agent copilot --no-auto-update --version

command: [copilot, --allow-all]
env:
  COPILOT_ALLOW_ALL: "true"
  COPILOT_AUTO_UPDATE: "false"
  COPILOT_OFFLINE: "true"

routes:
  - name: model
    upstream: https://api.anthropic.com
    secret: ANTHROPIC_API_KEY
    header: x-api-key
    methods: [POST]
    paths: [/v1/messages]
    base_url_env: COPILOT_PROVIDER_BASE_URL
    placeholder_env: COPILOT_PROVIDER_API_KEY
    env: {COPILOT_PROVIDER_TYPE: anthropic, COPILOT_MODEL: claude-sonnet-4-6}
  - name: model
    upstream: https://api.openai.com
    secret: OPENAI_API_KEY
    methods: [POST]
    paths: [/v1/chat/completions, /v1/responses]
    base_url_env: COPILOT_PROVIDER_BASE_URL
    base_url_suffix: /v1
    placeholder_env: COPILOT_PROVIDER_API_KEY
    env:
      COPILOT_PROVIDER_TYPE: openai
      COPILOT_PROVIDER_WIRE_API: responses
      COPILOT_MODEL: gpt-5.5
