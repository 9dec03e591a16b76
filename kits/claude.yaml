version: 1
name: claude
summary: Claude Code 2.1.358
memory: 4g

build:
  # The program itself. @anthropic-ai/claude-code only picks this package and launches it.
  npm:
    - name: "@anthropic-ai/claude-code-linux-x64"
      version: 2.1.358
      integrity: sha512-hJzq7K+oWwLZAe6VlpCAvk2WE3ZQKybzSveBE3a+9VD5ICQHkoc+J5wu1aiabJuTafMImHES9i9CQYI6LfF1KA==
      into: /opt/claude
  files:
    - path: /usr/local/bin/claude
      mode: 755
      content: |
        #!/bin/bash
        # Answers the first-run questions. One of them is about this sandbox's own placeholder.
        [ -e ~/.claude.json ] || cat >~/.claude.json <<END
        {"hasCompletedOnboarding": true,
         "customApiKeyResponses": {"approved": ["${ANTHROPIC_API_KEY: -20}"], "rejected": []},
         "projects": {"/workspace": {"hasTrustDialogAccepted": true},
                      "$HOME": {"hasTrustDialogAccepted": true}}}
        END
        exec /opt/claude/claude "$@"
    - path: /etc/claude-code/managed-settings.json
      content: |
        {"skipDangerousModePermissionPrompt": true, "skipWebFetchPreflight": true}

command: [claude, --dangerously-skip-permissions]
env:
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  DISABLE_AUTOUPDATER: "1"
  IS_SANDBOX: "1"

routes:
  - name: anthropic
    upstream: https://api.anthropic.com
    secret: ANTHROPIC_API_KEY
    header: x-api-key
    methods: [POST]
    paths: [/v1/messages, /v1/messages/count_tokens]
    base_url_env: ANTHROPIC_BASE_URL
  - name: anthropic
    upstream: https://api.anthropic.com
    secret: CLAUDE_CODE_OAUTH_TOKEN
    methods: [POST]
    paths: [/v1/messages, /v1/messages/count_tokens]
    base_url_env: ANTHROPIC_BASE_URL
