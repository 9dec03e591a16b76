openapi: 3.1.0
info:
  title: kosa8
  version: 0.1.0
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: >-
    The daemon's API, on the Unix socket $KOSA8_HOME/kosa8.sock. api.md has what all routes share.
    x-class is the class of a route before its arguments are weighed, and x-action is its name in
    the audit log. Results may gain members.
servers: [{url: "http://kosa8"}]
security: [{}, {agent: []}]

x-shared:
  - &name {name: name, in: path, required: true, schema: {type: string}}
  - &item {name: item, in: path, required: true, schema: {type: string}}
  - &error
    description: Refused or failed
    content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  - &done
    default: *error
    "200": {description: Done, content: {application/json: {schema: {type: object}}}}
  - &sandbox
    default: *error
    "200":
      description: The sandbox
      content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
  - &bytes
    default: *error
    "200": {description: Raw bytes, content: {application/octet-stream: {}}}
  - &stream
    default: *error
    "101": {description: "A stream, after Upgrade: kosa8-stream/1. See guest-protocol.md."}

paths:
  /v1/status:
    get:
      summary: "The daemon's state"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [version, pid]
                properties:
                  version: {type: string}
                  pid: {type: integer}
                  accelerator: {type: [string, "null"]}
                  qemu: {type: [string, "null"]}
                  sandboxes: {type: integer}
                  running: {type: integer}
                  spares: {type: integer}
                  rewind_spares: {type: integer}
                  spares_wanted: {type: integer}
                  allow_mount: {type: [string, "null"]}
                  offline: {type: boolean}
                  listen_tls: {type: [string, "null"]}
                  listen_unix: {type: [string, "null"]}
  /v1/metrics:
    get:
      summary: "Counts, in Prometheus's text format"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {text/plain: {schema: {type: string}}}
  /v1/system/df:
    get:
      summary: "Disk use, by kind"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  kinds: {type: array, items: {type: object}}
                  total: {type: integer}
                  reclaimable: {type: integer}
  /v1/system/prune:
    post:
      summary: Remove what nothing uses
      x-class: destructive
      x-action: system.prune
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  reclaimed: {type: integer}
  /v1/system/spares:
    put:
      summary: Size the pool of warm machines
      x-class: contained
      x-action: system.spares
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [count]
              properties:
                count: {type: integer}
      responses: *done
  /v1/events:
    get:
      summary: Follow what happens to sandboxes
      x-class: read
      parameters:
        - {name: since_us, in: query, schema: {type: integer}}
        - {name: until_us, in: query, schema: {type: integer}}
      responses: *stream
  /v1/sandboxes:
    get:
      summary: List sandboxes
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
    post:
      summary: Make a sandbox
      x-class: contained
      x-action: sandbox.create
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Create"}}}
      responses: *sandbox
  /v1/sandboxes/{name}:
    parameters: [*name]
    get:
      summary: Describe a sandbox
      x-class: read
      responses: *sandbox
    delete:
      summary: Remove a sandbox
      x-class: destructive
      x-action: sandbox.remove
      parameters:
        - {name: force, in: query, schema: {type: boolean, description: Even with unapplied work}}
        - {name: wipe, in: query, schema: {type: boolean, description: See at-rest.md}}
        - {name: clean_up, in: query, schema: {type: boolean, description: It was made as temporary}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  name: {type: string}
  /v1/sandboxes/{name}/stop:
    parameters: [*name]
    post:
      summary: "End its processes, and keep its disk"
      x-class: contained
      x-action: sandbox.stop
      responses: *sandbox
  /v1/sandboxes/{name}/start:
    parameters: [*name]
    post:
      summary: Start or resume it
      x-class: contained
      x-action: sandbox.start
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                disk_only: {type: boolean}
                own_only: {type: boolean, description: Refuse one that another caller made}
      responses: *sandbox
  /v1/sandboxes/{name}/suspend:
    parameters: [*name]
    post:
      summary: "Save its machine, and end it"
      x-class: contained
      x-action: sandbox.suspend
      responses: *sandbox
  /v1/sandboxes/{name}/resume:
    parameters: [*name]
    post:
      summary: The same as start
      x-class: contained
      x-action: sandbox.resume
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                disk_only: {type: boolean}
                own_only: {type: boolean}
      responses: *sandbox
  /v1/sandboxes/{name}/ttl:
    parameters: [*name]
    post:
      summary: Set its time to live
      x-class: contained
      x-action: sandbox.ttl
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [ttl_ms]
              properties:
                ttl_ms: {type: integer, description: "0 for never"}
      responses: *sandbox
  /v1/sandboxes/{name}/rename:
    parameters: [*name]
    post:
      summary: Rename it
      x-class: contained
      x-action: sandbox.rename
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [to]
              properties:
                to: {type: string}
      responses: *sandbox
  /v1/sandboxes/{name}/commit:
    parameters: [*name]
    post:
      summary: "Stop it, and make its disk an image"
      x-class: contained
      x-action: sandbox.commit
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [image]
              properties:
                image: {type: string}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  image: {type: string}
  /v1/sandboxes/{name}/console:
    parameters: [*name]
    get:
      summary: "Its kernel's messages"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  text: {type: string}
  /v1/sandboxes/{name}/logs:
    parameters: [*name]
    get:
      summary: The output of run and of detached commands
      x-class: read
      parameters:
        - {name: follow, in: query, schema: {type: boolean}}
        - {name: tail, in: query, schema: {type: integer}}
      responses: *bytes
  /v1/sandboxes/{name}/exec:
    parameters: [*name]
    post:
      summary: Run a command
      x-class: contained
      x-action: sandbox.exec
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [argv]
              properties:
                argv: {type: array, items: {type: string}}
                env: {type: object, additionalProperties: {type: string}}
                user: {type: string}
                workdir: {type: string}
                tty: {type: boolean}
                rows: {type: integer}
                columns: {type: integer}
                stdin: {type: boolean}
                detach: {type: boolean}
                timeout_ms: {type: integer}
                log: {type: boolean, description: Keep the output for logs too}
                keep: {type: boolean, description: It outlasts a hang-up}
                image: {type: string, description: Run within this image}
      responses: *stream
  /v1/sandboxes/{name}/attach:
    parameters: [*name]
    post:
      summary: Join the last command that was started with keep
      x-class: contained
      x-action: sandbox.attach
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tty: {type: boolean}
                rows: {type: integer}
                columns: {type: integer}
      responses: *stream
  /v1/sandboxes/{name}/processes:
    parameters: [*name]
    post:
      summary: List its processes
      x-class: contained
      x-action: sandbox.processes
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/usage:
    parameters: [*name]
    post:
      summary: "Its use of processor, memory and network"
      x-class: contained
      x-action: sandbox.usage
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/files/write:
    parameters: [*name]
    post:
      summary: "Unpack a tree stream; args are the path and the source's name"
      x-class: contained
      x-action: files.write
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/files/read:
    parameters: [*name]
    post:
      summary: Pack a tree stream; args are the path and perhaps --follow-link
      x-class: contained
      x-action: files.read
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/files/census:
    parameters: [*name]
    post:
      summary: List its files
      x-class: contained
      x-action: files.census
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/files/changes:
    parameters: [*name]
    post:
      summary: "For each change to its image print A, C or D, a space, a path and a NUL"
      x-class: contained
      x-action: files.changes
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/archive/read:
    parameters: [*name]
    post:
      summary: Pack a tar archive
      x-class: contained
      x-action: files.read
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/archive/write:
    parameters: [*name]
    post:
      summary: Unpack a tar archive
      x-class: contained
      x-action: files.write
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/workspace/load:
    parameters: [*name]
    post:
      summary: Send the workspace
      x-class: contained
      x-action: workspace.load
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/workspace/changes:
    parameters: [*name]
    post:
      summary: Fetch its changes
      x-class: contained
      x-action: workspace.changes
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/workspace/commits:
    parameters: [*name]
    post:
      summary: Fetch its commits
      x-class: contained
      x-action: workspace.commits
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/workspace/applied:
    parameters: [*name]
    post:
      summary: Say what was applied
      x-class: contained
      x-action: workspace.apply
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                args: {type: array, items: {type: string}}
                user: {type: string}
                change: {type: object, description: Only logged}
      responses: *stream
  /v1/sandboxes/{name}/workspace/sync:
    parameters: [*name]
    post:
      summary: Give it the host's changes
      x-class: contained
      x-action: workspace.sync
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Tool"}}}
      responses: *stream
  /v1/sandboxes/{name}/workspace/seed:
    parameters: [*name]
    post:
      summary: Start an unused sandbox from the disk that was kept of this workspace
      x-class: contained
      x-action: workspace.load
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [key]
              properties:
                key: {type: string, description: A SHA-256 that names the content}
      responses: &seeded
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  loaded: {type: boolean, description: "If not, the sandbox is as it was"}
                  wanted: {type: boolean, description: The files may follow by PUT}
    put:
      summary: Make that disk from a tree stream, keep it, and start from it
      x-class: contained
      x-action: workspace.load
      requestBody: {content: {application/octet-stream: {}}}
      responses: *seeded
  /v1/sandboxes/{name}/workspace/baseline:
    parameters: [*name]
    get:
      summary: What was copied in
      x-class: read
      responses: *bytes
    put:
      summary: Store what was copied in
      x-class: contained
      x-action: workspace.baseline
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  size: {type: integer}
  /v1/sandboxes/{name}/workspace/review:
    parameters: [*name]
    get:
      summary: What diff has shown
      x-class: read
      responses: *bytes
    put:
      summary: Store what diff has shown
      x-class: contained
      x-action: workspace.review
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  size: {type: integer}
  /v1/sandboxes/{name}/main/attach:
    parameters: [*name]
    post:
      summary: Join its main process
      x-class: contained
      x-action: main.attach
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                stdin: {type: boolean}
                close_stdin: {type: boolean}
      responses: *stream
  /v1/sandboxes/{name}/main/wait:
    parameters: [*name]
    get:
      summary: Wait for its main process
      x-class: read
      parameters:
        - {name: until, in: query, schema: {type: string, enum: [not-running, next-exit, removed]}}
      responses: *stream
  /v1/sandboxes/{name}/main/log:
    parameters: [*name]
    get:
      summary: "Its main process's output"
      x-class: read
      parameters:
        - {name: follow, in: query, schema: {type: boolean}}
        - {name: tail, in: query, schema: {type: integer}}
      responses: *stream
  /v1/sandboxes/{name}/main/stop:
    parameters: [*name]
    post:
      summary: Stop its main process
      x-class: contained
      x-action: main.stop
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                signal: {type: integer}
                timeout_ms: {type: integer}
      responses: *sandbox
  /v1/sandboxes/{name}/main/restart:
    parameters: [*name]
    post:
      summary: Restart its main process
      x-class: contained
      x-action: main.restart
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                signal: {type: integer}
                timeout_ms: {type: integer}
      responses: *sandbox
  /v1/sandboxes/{name}/main/signal:
    parameters: [*name]
    post:
      summary: Signal its main process
      x-class: contained
      x-action: main.signal
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [signal]
              properties:
                signal: {type: integer}
      responses: *sandbox
  /v1/sandboxes/{name}/main/pause:
    parameters: [*name]
    post:
      summary: Freeze or thaw its processes
      x-class: contained
      x-action: main.pause
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [paused]
              properties:
                paused: {type: boolean}
      responses: *sandbox
  /v1/sandboxes/{name}/main/resize:
    parameters: [*name]
    post:
      summary: "Size its main process's terminal"
      x-class: contained
      x-action: main.resize
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [rows, columns]
              properties:
                rows: {type: integer}
                columns: {type: integer}
      responses: *done
  /v1/sandboxes/{name}/main/update:
    parameters: [*name]
    post:
      summary: Change its restart policy
      x-class: contained
      x-action: main.update
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [restart]
              properties:
                restart: {$ref: "#/components/schemas/Restart"}
      responses: *sandbox
  /v1/sandboxes/{name}/checkpoints:
    parameters: [*name]
    get:
      summary: "List its checkpoints, the oldest first"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints]
                properties:
                  checkpoints: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
    post:
      summary: Take a checkpoint
      x-class: contained
      x-action: sandbox.checkpoint
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                label: {type: string}
                seal: {type: boolean}
                encrypt: {type: boolean}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Checkpoint"}}}
  /v1/sandboxes/{name}/rewind:
    parameters: [*name]
    post:
      summary: "Go back to a checkpoint, which the result names"
      x-class: destructive
      x-action: sandbox.rewind
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                to: {type: string}
                drop_secrets: {type: boolean}
                disk_only: {type: boolean}
                protect_work: {type: boolean, description: Refuse over unapplied work}
      responses: *sandbox
  /v1/sandboxes/{name}/fork:
    parameters: [*name]
    post:
      summary: Clone it
      x-class: contained
      x-action: sandbox.fork
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [count]
              properties:
                count: {type: integer}
                keep_secrets: {type: boolean}
                classification: {type: string}
                temporary: {type: boolean}
                purpose: {type: object}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
  /v1/sandboxes/{name}/restore:
    parameters: [*name]
    post:
      summary: Put a snapshot into it
      x-class: destructive
      x-action: sandbox.restore
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [snapshot]
              properties:
                snapshot: {type: string}
                keep_secrets: {type: boolean}
                disk_only: {type: boolean}
                protect_work: {type: boolean}
      responses: *sandbox
  /v1/sandboxes/{name}/egress:
    parameters: [*name]
    get:
      summary: "Its policy, and recent denials"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Egress"}}}
    post:
      summary: Change its policy
      x-class: escalating
      x-action: sandbox.egress
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                allow: {type: array, items: {type: string}}
                downloads: {type: array, items: {type: string}}
                revoke: {type: array, items: {type: string}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Egress"}}}
  /v1/sandboxes/{name}/secrets/{item}:
    parameters: [*name, *item]
    put:
      summary: "Give the value of the secret with that variable's name"
      x-class: escalating
      x-action: secret.set
      requestBody: {content: {application/octet-stream: {}}}
      responses: *done
  /v1/sandboxes/{name}/rules:
    parameters: [*name]
    get:
      summary: Its call rules
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Rules"}}}
    put:
      summary: Replace its call rules
      x-class: escalating
      x-action: sandbox.rules.set
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [rules]
              properties:
                rules: {type: object}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Rules"}}}
  /v1/sandboxes/{name}/rules/history:
    parameters: [*name]
    get:
      summary: "Its lineage's calls"
      x-class: read
      parameters:
        - {name: limit, in: query, schema: {type: integer, description: At most 1000}}
        - {name: before, in: query, schema: {type: integer, description: An entry}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  lineage: {type: string}
                  calls: {type: array, items: {$ref: "#/components/schemas/Call"}}
  /v1/sandboxes/{name}/capture:
    parameters: [*name]
    get:
      summary: "Its recorded frames, as pcap"
      x-class: read
      responses: *bytes
    post:
      summary: Start recording its frames
      x-class: contained
      x-action: sandbox.capture
      responses: *done
  /v1/sandboxes/{name}/ports:
    parameters: [*name]
    get:
      summary: List its published ports
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [ports]
                properties:
                  ports: {type: array, items: {$ref: "#/components/schemas/Port"}}
    post:
      summary: Publish ports
      x-class: escalating
      x-action: sandbox.port.add
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [ports]
              properties:
                ports: {type: array, items: {$ref: "#/components/schemas/Port"}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [ports]
                properties:
                  ports: {type: array, items: {$ref: "#/components/schemas/Port"}}
  /v1/sandboxes/{name}/ports/{item}:
    parameters: [*name, *item]
    delete:
      summary: Stop publishing that host port
      x-class: contained
      x-action: sandbox.port.remove
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [ports]
                properties:
                  ports: {type: array, items: {$ref: "#/components/schemas/Port"}}
  /v1/sandboxes/{name}/image:
    parameters: [*name]
    post:
      summary: Make an image whose top layer is its changes
      x-class: contained
      x-action: image.commit
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Step"}}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
  /v1/sandboxes/{name}/images:
    parameters: [*name]
    post:
      summary: "Copy an image into it, for exec"
      x-class: contained
      x-action: sandbox.pull
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [image]
              properties:
                image: {type: string}
      responses: *done
  /v1/snapshots:
    get:
      summary: List snapshots
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [snapshots]
                properties:
                  snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
    post:
      summary: Save a sandbox under a name
      x-class: contained
      x-action: snapshot.create
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [sandbox]
              properties:
                sandbox: {type: string}
                name: {type: string}
                seal: {type: boolean}
                encrypt: {type: boolean}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
  /v1/snapshots/{name}:
    parameters: [*name]
    put:
      summary: Import a snapshot
      x-class: contained
      x-action: snapshot.import
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
    delete:
      summary: Remove a snapshot
      x-class: destructive
      x-action: snapshot.remove
      parameters:
        - {name: force, in: query, schema: {type: boolean}}
        - {name: wipe, in: query, schema: {type: boolean}}
      responses: *done
  /v1/snapshots/{name}/seal:
    parameters: [*name]
    post:
      summary: Seal a snapshot
      x-class: contained
      x-action: snapshot.seal
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
  /v1/snapshots/{name}/export:
    parameters: [*name]
    get:
      summary: Export a snapshot
      x-class: escalating
      x-action: snapshot.export
      responses: *bytes
  /v1/snapshots/{name}/push:
    parameters:
      - *name
      - &snapshot_key
        name: Kosa8-Snapshot-Key
        in: header
        required: true
        schema: {type: string, pattern: "^[0-9a-f]{64}$"}
    post:
      summary: Encrypt a snapshot, and send it to a registry
      x-class: escalating
      x-action: snapshot.push
      requestBody: &shipment
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [image]
              properties:
                image: {type: string}
                progress: {type: boolean}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  name: {type: string}
                  image: {type: string}
                  manifest: {type: string}
                  reference: {type: string}
                  size: {type: integer}
  /v1/snapshots/{name}/pull:
    parameters: [*name, *snapshot_key]
    post:
      summary: Import a pushed snapshot under this name; the result adds manifest
      x-class: contained
      x-action: snapshot.pull
      requestBody: *shipment
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
  /v1/images:
    get:
      summary: "List images, a row for each name"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [images]
                properties:
                  images: {type: array, items: {$ref: "#/components/schemas/Image"}}
  /v1/images/{name}:
    parameters: [*name]
    get:
      summary: Describe an image
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
    delete:
      summary: "Remove a name, or an image"
      x-class: destructive
      x-action: image.remove
      parameters:
        - {name: force, in: query, schema: {type: boolean}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  untagged: {}
                  deleted: {}
  /v1/images/{name}/tag:
    parameters: [*name]
    post:
      summary: Give an image another name
      x-class: contained
      x-action: image.tag
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [tag]
              properties:
                tag: {type: string}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
  /v1/images/{name}/derive:
    parameters: [*name]
    post:
      summary: Make an image with another config
      x-class: contained
      x-action: image.derive
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Step"}}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
  /v1/images/pull:
    post:
      summary: Pull an image; the result adds manifest and up_to_date
      x-class: contained
      x-action: image.pull
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [image]
              properties:
                image: {type: string}
                platform: {type: string}
                progress: {type: boolean}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
  /v1/images/push:
    post:
      summary: Push an image
      x-class: escalating
      x-action: image.push
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [image]
              properties:
                image: {type: string}
                progress: {type: boolean}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  name: {type: string}
                  digest: {type: string}
                  manifest: {type: string}
                  size: {type: integer}
  /v1/images/login:
    post:
      summary: "Check a registry's credentials"
      x-class: contained
      x-action: image.login
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [registry]
              properties:
                registry: {type: string}
      responses: *done
  /v1/images/load:
    post:
      summary: Load an archive of images
      x-class: contained
      x-action: image.load
      parameters:
        - {name: tag, in: query, schema: {type: string}}
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  images: {type: array, items: {type: object}}
  /v1/images/import:
    post:
      summary: Make an image from a tar archive of files
      x-class: contained
      x-action: image.import
      parameters:
        - {name: tag, in: query, schema: {type: string}}
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
  /v1/images/save:
    post:
      summary: Save images as an archive
      x-class: contained
      x-action: image.save
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [images]
              properties:
                images: {type: array, items: {type: string}}
      responses: *bytes
  /v1/volumes:
    get:
      summary: List volumes
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [volumes]
                properties:
                  volumes: {type: array, items: {$ref: "#/components/schemas/Volume"}}
    post:
      summary: "Make a volume, unless it exists"
      x-class: contained
      x-action: volume.create
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {type: string}
                labels: {type: object, additionalProperties: {type: string}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
  /v1/volumes/{name}:
    parameters: [*name]
    get:
      summary: Describe a volume
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
    delete:
      summary: Remove a volume
      x-class: destructive
      x-action: volume.remove
      parameters:
        - {name: force, in: query, schema: {type: boolean, description: Though stopped sandboxes use it}}
      responses: *done
  /v1/networks:
    get:
      summary: List networks
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [networks]
                properties:
                  networks: {type: array, items: {$ref: "#/components/schemas/Network"}}
    post:
      summary: Make a network
      x-class: contained
      x-action: network.create
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string}
                labels: {type: object, additionalProperties: {type: string}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}
  /v1/networks/{name}:
    parameters: [*name]
    get:
      summary: "Describe a network, by name or ID"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}
    delete:
      summary: Remove a network
      x-class: contained
      x-action: network.remove
      parameters:
        - {name: force, in: query, schema: {type: boolean, description: Though it has members}}
      responses: *done
  /v1/networks/{name}/connect:
    parameters: [*name]
    post:
      summary: Add a member
      x-class: escalating
      x-action: network.connect
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [sandbox]
              properties:
                sandbox: {type: string}
                aliases: {type: array, items: {type: string}}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}
  /v1/networks/{name}/disconnect:
    parameters: [*name]
    post:
      summary: Remove a member
      x-class: contained
      x-action: network.disconnect
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [sandbox]
              properties:
                sandbox: {type: string}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}
  /v1/licence:
    get:
      summary: The site licence, verified now
      x-class: read
      responses: &licence
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [state, summary]
                properties:
                  state: {enum: [valid, expired, not_yet_valid, invalid, absent]}
                  summary: {type: string}
                  version: {type: integer}
                  id: {type: string}
                  licensee: {type: string}
                  site: {type: string}
                  starts: {type: string}
                  expires: {type: string}
                  terms: {type: string}
                  digest: {type: string}
                  issuer: {type: string}
    put:
      summary: Install a site licence
      x-class: contained
      x-action: licence.install
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [licence, signature]
              properties:
                licence: {type: string}
                signature: {type: object}
                issuer: {type: string, description: "In PEM; by default the installed one's"}
      responses: *licence
  /v1/policy:
    get:
      summary: The policy in force
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [installed]
                properties:
                  installed: {type: boolean}
                  serial: {type: integer}
                  sha256: {type: string}
                  root: {type: string}
                  folder: {type: string}
                  text: {type: string}
                  policy: {type: object}
                  people: {type: array, items: {type: object}}
                  forbidden_sandboxes: {type: array, items: {type: object}}
  /v1/tokens:
    get:
      summary: "List tokens"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [tokens]
                properties:
                  tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
    post:
      summary: Make a token
      x-class: contained
      x-action: token.new
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string}
                role: {enum: [agent, remote, metrics]}
                ttl_ms: {type: integer}
                grant: {$ref: "#/components/schemas/Grant"}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}
  /v1/tokens/{name}:
    parameters: [*name]
    delete:
      summary: "Revoke tokens, by ID or name"
      x-class: contained
      x-action: token.revoke
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  revoked: {}
  /v1/approvals:
    get:
      summary: List approvals
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [approvals]
                properties:
                  approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
    post:
      summary: Submit a signed request
      x-class: contained
      x-action: approval.submit
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [record]
              properties:
                record: {type: object, description: See formats.md}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
  /v1/approvals/terms/{item}:
    parameters: [*item]
    get:
      summary: What a request by the key with that ID must say
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  host: {type: string}
                  requester: {type: string}
                  valid_ms: {type: integer}
  /v1/approvals/refused/{item}:
    parameters: [*item]
    get:
      summary: The call behind the reference in an approval.required
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                properties:
                  step: {type: object}
                  needed: {}
                  disclosure: {type: string}
  /v1/audit:
    get:
      summary: "The log's state"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditStatus"}}}
  /v1/audit/entries:
    get:
      summary: "The entries that the caller may see, as lines of JSON"
      x-class: read
      parameters:
        - {name: sandbox, in: query, schema: {type: string}}
        - {name: action, in: query, schema: {type: string}}
        - {name: actor, in: query, schema: {type: string}}
        - {name: status, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {type: string}}
        - {name: until, in: query, schema: {type: string}}
        - {name: last, in: query, schema: {type: integer}}
        - {name: follow, in: query, schema: {type: boolean}}
      responses: *bytes
  /v1/audit/verify:
    get:
      summary: Verify the log; the status is 200 even if it fails
      x-class: read
      parameters:
        - {name: against, in: query, schema: {type: string, description: "A checkpoint's JSON"}}
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [ok]
                properties:
                  ok: {type: boolean}
  /v1/audit/checkpoint:
    get:
      summary: A signed checkpoint; see formats.md
      x-class: read
      responses: *done
  /v1/audit/reload:
    post:
      summary: Read audit.yaml again
      x-class: contained
      x-action: audit.reload
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditStatus"}}}
  /v1/evidence:
    get:
      summary: "An evidence package, without the signer's signature"
      x-class: contained
      x-action: evidence.export
      parameters:
        - {name: sandbox, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {type: string}}
        - {name: until, in: query, schema: {type: string}}
        - {name: signer, in: query, schema: {type: string, description: A PEM key}}
      responses: *bytes
  /v1/mcp/tools:
    get:
      summary: "The gateway's tools"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [tools]
                properties:
                  tools: {type: array, items: {type: object}}
  /v1/mcp/changes:
    get:
      summary: A digest of that list twice a second
      x-class: read
      responses: *bytes
  /v1/mcp/calls:
    post:
      summary: "Call a tool; lines of JSON follow the 101, with progress and then result or error"
      x-class: contained
      x-action: mcp.call
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string}
                arguments: {type: object}
      responses: *stream
  /v1/mcp/servers:
    get:
      summary: List servers
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [servers]
                properties:
                  servers: {type: array, items: {$ref: "#/components/schemas/Server"}}
    post:
      summary: Add a server
      x-class: contained
      x-action: mcp.add
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name, sandbox]
              properties:
                name: {type: string}
                sandbox: {type: string}
                command: {type: array, items: {type: string}}
                url: {type: string}
                headers: {type: object}
                unprefixed: {type: boolean}
                source: {type: string}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Server"}}}
  /v1/mcp/servers/{name}:
    parameters: [*name]
    delete:
      summary: "Remove a server, and leave its sandbox"
      x-class: contained
      x-action: mcp.remove
      responses: *done
  /v1/mcp/servers/{name}/pins:
    parameters: [*name]
    get:
      summary: "A server's definitions"
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Server"}}}
    post:
      summary: Accept definitions
      x-class: contained
      x-action: mcp.pin
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [tools]
              properties:
                tools: {type: object, additionalProperties: {type: string}, description: Digests by name}
                signature: {type: object}
      responses:
        default: *error
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Server"}}}
  /v1/mcp/agents/{name}:
    parameters: [*name]
    put:
      summary: "Set an agent's rules and scorer"
      x-class: contained
      x-action: mcp.agent
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                rules: {type: [object, "null"], description: Null drops them}
                scorer: {type: boolean}
      responses: *done
  /v1/mcp/held:
    get:
      summary: List held calls
      x-class: read
      responses:
        default: *error
        "200":
          description: Done
          content:
            application/json:
              schema:
                type: object
                required: [calls]
                properties:
                  needs_signature: {type: boolean}
                  calls: {type: array, items: {$ref: "#/components/schemas/HeldCall"}}
  /v1/mcp/held/{name}/approve:
    parameters: [*name]
    post:
      summary: "Let a held call through, once"
      x-class: contained
      x-action: mcp.approve
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                signature: {type: object}
      responses: *done
  /v1/mcp/held/{name}:
    parameters: [*name]
    delete:
      summary: Refuse a held call
      x-class: contained
      x-action: mcp.refuse
      responses: *done

components:
  securitySchemes:
    agent: {type: http, scheme: bearer}
  schemas:
    Error:
      description: Every failure. The connection then closes.
      type: object
      required: [error]
      properties:
        error: {$ref: "#/components/schemas/ErrorDetail"}
    ErrorDetail:
      type: object
      required: [code, message, fix]
      properties:
        code: {type: string, description: "Stable, such as sandbox.not_found"}
        message: {type: string}
        fix: {type: [string, "null"]}
    Create:
      type: object
      additionalProperties: false
      properties:
        name: {type: string}
        image: {type: string}
        from: {type: string, description: A snapshot}
        disk_only: {type: boolean}
        cpus: {type: integer}
        memory: {type: integer}
        disk: {type: integer}
        env: {type: object, additionalProperties: {type: string}}
        labels: {type: object, additionalProperties: {type: string}}
        network: {type: object, description: See broker.md}
        networks: {type: array, items: {$ref: "#/components/schemas/Membership"}}
        ports: {type: array, items: {$ref: "#/components/schemas/Port"}}
        mounts: {type: array, items: {$ref: "#/components/schemas/Mount"}}
        workspace: {type: string, description: A label; the client sends the files}
        live: {type: string, description: A host folder to share}
        kit: {type: string}
        kit_digest: {type: string}
        kit_proof: {type: object, description: "The kit's text and signature"}
        rules: {type: object, description: A rule file as JSON; see rules.md}
        classification: {type: string}
        ttl_ms: {type: integer}
        idle_ms: {type: integer, description: Suspend it when idle this long; 0 for never}
        checkpoint_interval_ms: {type: integer}
        checkpoint_before_exec: {type: boolean}
        encrypt: {type: boolean}
        fresh_boot: {type: boolean}
        main: {$ref: "#/components/schemas/Main"}
        idempotency_key: {type: string, description: Repeating the request gives the same sandbox}
        temporary: {type: boolean, description: "For approvers: it will be removed"}
        purpose: {type: object, description: "For approvers: what will run"}
    Sandbox:
      type: object
      required: [name, id, state, created]
      properties:
        name: {type: string}
        id: {type: string}
        state: {type: string, enum: [running, stopped, suspended]}
        created: {type: string, format: date-time}
        expires: {type: [string, "null"]}
        image: {type: string}
        image_id: {type: [string, "null"]}
        image_config: {type: [object, "null"]}
        cpus: {type: integer}
        memory: {type: integer}
        disk: {type: integer}
        env: {type: [object, "null"]}
        labels: {anyOf: [{type: object, additionalProperties: {type: string}}, {type: "null"}]}
        network: {type: object}
        networks: {type: array, items: {$ref: "#/components/schemas/Membership"}}
        ports: {type: array, items: {$ref: "#/components/schemas/Port"}}
        mounts: {anyOf: [{type: array, items: {$ref: "#/components/schemas/Mount"}}, {type: "null"}]}
        workspace: {type: [string, "null"]}
        remote_workspace: {type: boolean, description: That folder is on a remote caller's machine}
        live: {type: [string, "null"]}
        kit: {type: [string, "null"]}
        rules: {}
        classification: {type: [string, "null"]}
        idle_ms: {type: integer, description: Suspend it when idle this long; 0 for never}
        checkpoint_interval_ms: {type: integer}
        checkpoint_before_exec: {type: boolean}
        encrypted: {type: boolean}
        main: {type: [object, "null"]}
        accelerator: {type: [string, "null"]}
        pid: {type: [integer, "null"], description: "QEMU's"}
        owner: {type: [string, "null"]}
        parent: {type: [string, "null"]}
        lineage: {type: string, description: Shared with its clones and snapshots}
        checkpoints: {type: integer}
        existed: {type: boolean, description: An earlier request with this idempotency key made it}
    Port:
      type: object
      required: [host, guest]
      properties:
        host: {type: integer, description: On loopback; 0 picks a free one}
        guest: {type: integer}
        automatic: {type: boolean}
    Membership:
      type: object
      required: [name]
      properties:
        name: {type: string}
        aliases: {type: array, items: {type: string}}
        id: {type: string}
        subnet: {type: string}
        address: {type: string}
    Mount:
      description: See images.md.
      type: object
      required: [type, target]
      properties:
        type: {type: string, enum: [volume, bind, tmpfs]}
        source: {type: string}
        target: {type: string}
        read_only: {type: boolean, description: "For a bind, true by default"}
        size: {type: integer}
    Main:
      description: "A main process makes a sandbox a container, whose machine runs while the process does."
      type: object
      additionalProperties: false
      required: [argv]
      properties:
        argv: {type: array, items: {type: string}}
        user: {type: string}
        workdir: {type: string}
        hostname: {type: string}
        tty: {type: boolean}
        stdin: {type: boolean}
        stop_signal: {type: integer}
        stop_timeout_ms: {type: integer}
        restart: {$ref: "#/components/schemas/Restart"}
        remove: {type: boolean}
        health: {$ref: "#/components/schemas/Health"}
        tmpfs: {type: array, items: {type: string}}
        hosts: {type: array, items: {type: string}}
        sysctls: {type: array, items: {type: string}}
        read_only: {type: boolean}
        annotation: {type: string}
    Restart:
      type: object
      additionalProperties: false
      required: [policy]
      properties:
        policy: {type: string}
        max: {type: integer}
    Health:
      type: object
      additionalProperties: false
      required: [argv]
      properties:
        argv: {type: array, items: {type: string}}
        interval_ms: {type: integer}
        timeout_ms: {type: integer}
        start_period_ms: {type: integer}
        start_interval_ms: {type: integer}
        retries: {type: integer}
    Tool:
      type: object
      additionalProperties: false
      properties:
        args: {type: array, items: {type: string}}
        user: {type: string}
    Checkpoint:
      type: object
      required: [id, created]
      properties:
        id: {type: string}
        label: {type: [string, "null"]}
        created: {type: string, format: date-time}
        sealed: {type: boolean}
        encrypted: {type: boolean}
        size: {type: integer}
        pause_ms: {type: integer}
    Snapshot:
      type: object
      required: [name, created]
      properties:
        name: {type: string}
        sandbox: {type: string}
        lineage: {type: string}
        created: {type: string, format: date-time}
        size: {type: integer}
        sealed: {type: boolean}
        encrypted: {type: boolean}
        classification: {type: [string, "null"]}
    Image:
      description: "A list has no names, layers or config."
      type: object
      required: [digest]
      properties:
        name: {type: [string, "null"]}
        digest: {type: string, description: Its ID}
        size: {type: integer}
        built_in: {type: boolean}
        created: {}
        parent: {type: [string, "null"]}
        labels: {}
        repo_digests: {type: array, items: {type: string}}
        names: {type: array, items: {type: string}}
        layers: {type: array, items: {type: object}}
        config: {type: [object, "null"]}
    Step:
      type: object
      additionalProperties: false
      properties:
        tag: {type: string}
        config: {type: object, description: Replaces the inner config}
        created_by: {type: string}
        comment: {type: string}
        author: {type: string}
    Volume:
      type: object
      required: [name, id]
      properties:
        name: {type: string}
        id: {type: string}
        created: {type: string, format: date-time}
        labels: {anyOf: [{type: object, additionalProperties: {type: string}}, {type: "null"}]}
        size: {type: integer, description: As last stored}
        sandboxes: {type: array, items: {type: string}}
        holder: {type: [string, "null"]}
    Network:
      type: object
      required: [name, id]
      properties:
        name: {type: string}
        id: {type: string}
        created: {type: string, format: date-time}
        labels: {anyOf: [{type: object, additionalProperties: {type: string}}, {type: "null"}]}
        subnet: {type: string}
        members: {type: array, items: {$ref: "#/components/schemas/Member"}}
    Member:
      type: object
      properties:
        sandbox: {type: string}
        address: {type: string}
        aliases: {type: array, items: {type: string}}
        running: {type: boolean}
    Approval:
      type: object
      required: [id]
      properties:
        id: {type: string}
        state: {type: string}
        requester: {type: string}
        approvers: {type: array, items: {type: string}}
        expires: {type: string, format: date-time}
        actions: {type: array, items: {}}
        unspent: {}
    Token:
      type: object
      required: [id, name]
      properties:
        id: {type: string}
        name: {type: string}
        role: {enum: [agent, remote, metrics]}
        person: {type: [string, "null"]}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        expired: {type: boolean}
        grant: {$ref: "#/components/schemas/Grant"}
        token: {type: string, description: Only when it is made}
    Grant:
      description: See policy.md.
      type: object
      properties:
        actions: {type: array, items: {type: string}}
        tools: {type: array, items: {type: string}}
        egress: {type: array, items: {type: string}}
        secrets: {type: array, items: {type: string}}
        paths: {type: array, items: {type: string}}
        ports: {type: array, items: {}}
    Rules:
      type: object
      properties:
        digest: {type: [string, "null"]}
        rules: {type: [object, "null"]}
        policy_rules: {type: [object, "null"]}
    Call:
      type: object
      properties:
        entry: {type: integer}
        time: {type: string, format: date-time}
        sandbox: {type: string}
        tool: {type: string}
        arguments: {}
        rule: {type: string}
        outcome: {type: string}
    Egress:
      description: With the rest of the network object of broker.md.
      type: object
      properties:
        egress: {type: string}
        allow: {type: array, items: {type: string}}
        allowed: {type: array, items: {type: object}}
        denied: {type: array, items: {type: object}}
        overflow: {type: integer}
    AuditStatus:
      type: object
      properties:
        log: {type: string}
        entries: {type: integer}
        retired: {type: integer}
        segments: {type: integer}
        segment_size: {type: integer}
        retention_ms: {type: [integer, "null"]}
        source: {type: [string, "null"]}
        sinks: {type: array, items: {$ref: "#/components/schemas/Sink"}}
    Sink:
      type: object
      properties:
        name: {type: string}
        type: {type: string}
        delivered: {type: integer}
        checkpointed: {type: integer}
        error: {type: [string, "null"]}
    Server:
      type: object
      properties:
        name: {type: string}
        id: {type: string}
        state: {type: string}
        problem: {type: [string, "null"]}
        sandbox: {type: string}
        source: {type: [string, "null"]}
        serial: {type: integer}
        pinned: {type: integer}
        withheld: {type: integer}
        needs_signature: {type: boolean}
        tools: {type: array, items: {$ref: "#/components/schemas/Pin"}}
    Pin:
      type: object
      properties:
        tool: {type: string}
        state: {type: string}
        digest: {type: [string, "null"]}
        offered: {type: [object, "null"]}
        pinned: {type: [object, "null"]}
        problem: {type: [string, "null"]}
    HeldCall:
      type: object
      required: [id]
      properties:
        id: {type: string}
        agent: {type: string}
        owner: {type: string}
        server: {type: string}
        tool: {type: string}
        rule: {type: string}
        arguments: {}
        digest: {type: string}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        approved: {type: boolean}
