version: 1
name: codex
summary: Codex CLI 0.177.3
memory: 4g

build:
  # The program itself. The plain version of this package only picks one and launches it.
  npm:
    - name: "@openai/codex"
      version: 0.177.3-linux-x64
      integrity: sha512-l6avzBA53njl5CfebGNa2PN/sYb7QrNMgb598P9SRgpGmemNGVrt3IeW8Ov4ZCsZdMzkoZvl897mBzR+RjzRmg==
      into: /opt/codex
  files:
    # A provider of our own needs no login, and tries no WebSocket.
    - path: /usr/local/bin/codex
      mode: 755
      content: |
        #!/bin/sh
        mkdir -p ~/.codex
        [ -e ~/.codex/config.toml ] || cat >~/.codex/config.toml <<END
        model_provider = "kosa8"
        approval_policy = "never"
        sandbox_mode = "danger-full-access"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        projects."/workspace".trust_level = "trusted"
        projects."$HOME".trust_level = "trusted"

        [model_providers.kosa8]
        name = "OpenAI through kosa8"
        base_url = "$KOSA8_OPENAI_URL"
        env_key = "OPENAI_API_KEY"
        wire_api = "responses"
        supports_websockets = false
        END
        vendor=/opt/codex/vendor/x86_64-unknown-linux-musl
        PATH=$PATH:$vendor/codex-path exec $vendor/bin/codex "$@"

command: [codex]

routes:
  - name: openai
    upstream: https://api.openai.com
    secret: OPENAI_API_KEY
    methods: [POST]
    paths: [/v1/responses, /v1/responses/compact]
    base_url_env: KOSA8_OPENAI_URL
    base_url_suffix: /v1
