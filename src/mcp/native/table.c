/* table.c - every native tool. docs/mcp.md lists them. */
#include "mcp/native/tool.h"

/* clang-format off */
#define TAKES(...) ((const Parameter[]){ __VA_ARGS__, { 0 } })
#define NOTHING ((const Parameter[]){ { 0 } })
#define REQUEST(method, path) native_request, (method), (path)
#define ON_SANDBOX(method, suffix) REQUEST((method), "/v1/sandboxes/%s" suffix)
#define SCRIPT(text) native_script, (text)

#define SANDBOX { "sandbox", "string", "The sandbox's name", true }
#define APPROVAL { "approval", "string", "The ID of an approval, if the policy asked for one" }
#define PATH { "path", "string", "A path in the sandbox, absolute or from the working folder", true }
#define SNAPSHOT { "snapshot", "string", "The snapshot's name", true }
#define COMMAND \
    { "command", "string", "A command line for sh; give this or argv" }, \
    { "argv", "array", "A program and its arguments, with no shell" }, \
    { "env", "object", "Variables to set" }, \
    { "user", "string", "Who runs it: agent (the default) or root" }, \
    { "workdir", "string", "Where it runs; by default /workspace, or else the user's home" }

const NativeTool native_tools[] = {
    { "sandbox_create", "Start a new Linux virtual machine, with no network. Returns its name.",
      ONLY_ADDS,
      TAKES({ "name", "string", "Its name; by default a new one" },
            { "image", "string", "base (Debian with git and Python; the default), or see image_list" },
            { "from", "string", "A snapshot to begin as, in place of an image" },
            { "cpus", "integer", "Virtual CPUs; 2 by default" },
            { "memory", "integer", "Memory in bytes; 1 GiB by default" },
            { "env", "object", "Variables for every command" },
            { "ttl_ms", "integer", "Remove it after this many milliseconds" }),
      native_create },
    { "sandbox_list", "List your sandboxes and their states.", ONLY_READS, NOTHING,
      REQUEST("GET", "/v1/sandboxes") },
    { "sandbox_inspect", "Describe one sandbox.", ONLY_READS, TAKES(SANDBOX), ON_SANDBOX("GET", "") },
    { "sandbox_stop", "Shut a sandbox down. Its files stay; its processes end.", MAY_DESTROY,
      TAKES(SANDBOX), ON_SANDBOX("POST", "/stop") },
    { "sandbox_start", "Start a stopped sandbox.", ONLY_ADDS, TAKES(SANDBOX),
      ON_SANDBOX("POST", "/start") },
    { "sandbox_suspend", "Save a sandbox with its processes, and free its memory.", ONLY_ADDS,
      TAKES(SANDBOX), ON_SANDBOX("POST", "/suspend") },
    { "sandbox_resume", "Continue a suspended sandbox.", ONLY_ADDS, TAKES(SANDBOX),
      ON_SANDBOX("POST", "/resume") },
    { "sandbox_set_ttl", "Set how long from now a sandbox lasts.", MAY_DESTROY,
      TAKES(SANDBOX, { "ttl_ms", "integer", "Milliseconds; 0 for ever", true }, APPROVAL),
      ON_SANDBOX("POST", "/ttl") },
    { "sandbox_remove", "Remove a sandbox, with its files and checkpoints.", MAY_DESTROY,
      TAKES(SANDBOX, { "force", "boolean", "Even if its workspace has unapplied work" }, APPROVAL),
      ON_SANDBOX("DELETE", "") },

    { "sandbox_exec", "Run a command in a sandbox and wait for it. Returns its status, and the "
      "first 256 KiB of each output.", MAY_DESTROY,
      TAKES(SANDBOX, COMMAND, { "stdin", "string", "Its input" },
            { "timeout_ms", "integer", "Kill it after this many milliseconds; 120000 by default" }),
      native_exec },
    { "sandbox_exec_background", "Start a command, such as a server, and return at once. "
      "sandbox_logs shows its output.", MAY_DESTROY, TAKES(SANDBOX, COMMAND), native_exec_detached },
    { "sandbox_logs", "Show the output of a sandbox's background commands.", ONLY_READS,
      TAKES(SANDBOX, { "tail", "integer", "How many of the last lines; 200 by default" }),
      native_logs },

    { "file_read", "Read up to 256 KiB of a file in a sandbox. What is not text comes as base64.",
      ONLY_READS, TAKES(SANDBOX, PATH, { "offset", "integer", "How many bytes to skip" }),
      native_read_file, "test -d \"$1\" && exec cat -- \"$1\"; exec tail -c \"+$((${2:-0} + 1))\" -- \"$1\"" },
    { "file_write", "Write a text file in a sandbox, making its folders and replacing what it held.",
      MAY_DESTROY, TAKES(SANDBOX, PATH, { "content", "string", "The whole text", true }),
      SCRIPT("mkdir -p -- \"$(dirname -- \"$1\")\" && cat >\"$1\" && echo written") },
    { "file_list", "List a folder in a sandbox.", ONLY_READS, TAKES(SANDBOX, PATH),
      SCRIPT("exec ls -lAp -- \"$1\"") },
    { "file_remove", "Remove a file or a whole folder in a sandbox.", MAY_DESTROY,
      TAKES(SANDBOX, PATH), SCRIPT("rm -r -- \"$1\" && echo removed") },

    { "workspace_changes", "List the files of /workspace that differ from the host's copy. A person "
      "brings them home with `kosa8 apply`.", ONLY_READS, TAKES(SANDBOX), native_changes },
    { "workspace_diff", "Show a git repository's changes as a patch, with its untracked files.",
      ONLY_READS,
      TAKES(SANDBOX, { "path", "string", "A folder in the repository; by default the working one" },
            { "since", "string", "A commit; HEAD by default" }),
      SCRIPT("set -e; cd -- \"${1:-.}\"; base=$(git rev-parse --verify --end-of-options \"${2:-HEAD}\"); "
             "copy=$(mktemp); trap 'rm -f \"$copy\"' EXIT; cp \"$(git rev-parse --git-path index)\" \"$copy\"; "
             "export GIT_INDEX_FILE=\"$copy\"; git add -N .; git diff --no-color \"$base\" -- .") },

    { "checkpoint_create", "Save a sandbox's memory and files, to rewind to later.", ONLY_ADDS,
      TAKES(SANDBOX, { "label", "string", "A name for it" }), ON_SANDBOX("POST", "/checkpoints") },
    { "checkpoint_list", "List a sandbox's checkpoints, the oldest first.", ONLY_READS,
      TAKES(SANDBOX), ON_SANDBOX("GET", "/checkpoints") },
    { "sandbox_rewind", "Return a sandbox to a checkpoint, undoing all since.", MAY_DESTROY,
      TAKES(SANDBOX, { "to", "string", "The checkpoint's label; by default the latest" }, APPROVAL),
      ON_SANDBOX("POST", "/rewind") },
    { "sandbox_fork", "Make running copies of a sandbox, to try several things at once.", ONLY_ADDS,
      TAKES(SANDBOX, { "count", "integer", "How many", true }), ON_SANDBOX("POST", "/fork") },
    { "snapshot_create", "Save a sandbox as a snapshot, which outlasts it.", ONLY_ADDS,
      TAKES(SANDBOX, { "name", "string", "A name for the snapshot" }),
      REQUEST("POST", "/v1/snapshots") },
    { "snapshot_list", "List your snapshots.", ONLY_READS, NOTHING, REQUEST("GET", "/v1/snapshots") },
    { "snapshot_restore", "Replace a sandbox's memory and files with a snapshot's.", MAY_DESTROY,
      TAKES(SANDBOX, SNAPSHOT, APPROVAL), ON_SANDBOX("POST", "/restore") },
    { "snapshot_remove", "Remove a snapshot.", MAY_DESTROY, TAKES(SNAPSHOT, APPROVAL),
      REQUEST("DELETE", "/v1/snapshots/%s") },

    { "image_list", "List the images that a sandbox can start from.", ONLY_READS, NOTHING,
      REQUEST("GET", "/v1/images") },
    { "egress_show", "Show what a sandbox may reach, and what it was lately denied.", ONLY_READS,
      TAKES(SANDBOX), ON_SANDBOX("GET", "/egress") },
    { "egress_change", "Change what a sandbox may reach. This works only as far as a person has "
      "granted it; otherwise the error says what to ask them for.", MAY_DESTROY,
      TAKES(SANDBOX, { "allow", "array", "Rules to add, such as example.com or example.com:22" },
            { "revoke", "array", "Rules to remove" }, APPROVAL),
      ON_SANDBOX("POST", "/egress") },

    { "audit_log", "Show the latest entries of the audit log about you and your sandboxes.", ONLY_READS,
      TAKES({ "sandbox", "string", "Only those about this sandbox" },
            { "action", "string", "Only this action, such as sandbox.exec, or family, such as mcp" },
            { "last", "integer", "How many; 50 by default" }),
      native_audit },
    { 0 },
};
/* clang-format on */
