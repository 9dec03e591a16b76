/* routes.c - the one route table. docs/api.md describes each row. */
#include "daemon/access/tokens.h"
#include "daemon/approval/handlers.h"
#include "daemon/audit.h"
#include "daemon/capture.h"
#include "daemon/containers.h"
#include "daemon/evidence.h"
#include "daemon/handlers.h"
#include "daemon/images.h"
#include "daemon/licence.h"
#include "daemon/mcp.h"
#include "daemon/metrics.h"
#include "daemon/route.h"
#include "daemon/secrets.h"
#include "mcp/gateway/gateway.h"
#include "sandbox/audit.h"
#include "sandbox/governance.h"
#include "sandbox/images/operations.h"
#include "sandbox/lan/roster.h"
#include "sandbox/main/main.h"
#include "sandbox/mounts/volumes.h"
#include "sandbox/network/operations.h"
#include "sandbox/operations.h"
#include "sandbox/ports.h"
#include "sandbox/rules.h"
#include "sandbox/workspace/baseline.h"
#include "sandbox/workspace/sowing.h"

#define SANDBOX "/v1/sandboxes/{name}"
#define NETWORK "/v1/networks/{name}"
#define IMAGE "/v1/images/{name}"
#define SNAPSHOT "/v1/snapshots/{name}"

#define STREAM_OF(tool) .handler = serve_exec, .subject = (tool), .upgrades = true
#define FILE_TOOL(tool) .handler = serve_file_tool, .subject = (tool), .upgrades = true
#define ATTACHMENT(kind) .handler = serve_attachment, .subject = (kind), .upgrades = true
#define RECORD(file) .handler = serve_record, .subject = (file)
#define NEW_RECORD(file) .handler = serve_new_record, .subject = (file), .raw_body = true

const Route api_routes[] = {
    { "GET", "/v1/status", CLASS_READ, NULL, engine_status, .any_version = true,
      .open = OPEN_TO_AGENTS },
    { "GET", "/v1/metrics", CLASS_READ, .handler = serve_metrics },
    { "GET", "/v1/system/df", CLASS_READ, NULL, engine_disk_usage },
    { "POST", "/v1/system/prune", CLASS_DESTRUCTIVE, "system.prune", engine_prune },
    { "PUT", "/v1/system/spares", CLASS_CONTAINED, "system.spares", engine_set_spares },

    { "GET", "/v1/images", CLASS_READ, NULL, image_list, .open = OPEN_TO_AGENTS },
    { "GET", IMAGE, CLASS_READ, NULL, image_inspect, .open = OPEN_TO_AGENTS },
    { "DELETE", IMAGE, CLASS_DESTRUCTIVE, "image.remove", image_remove },
    { "POST", IMAGE "/tag", CLASS_CONTAINED, "image.tag", image_tag },
    { "POST", IMAGE "/derive", CLASS_CONTAINED, "image.derive", image_derive },
    { "POST", "/v1/images/pull", CLASS_CONTAINED, "image.pull", .handler = serve_pull,
      .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/images/push", CLASS_ESCALATING, "image.push", .handler = serve_push },
    { "POST", "/v1/images/login", CLASS_CONTAINED, "image.login", .handler = serve_login,
      .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/images/load", CLASS_CONTAINED, "image.load", .handler = serve_load,
      .raw_body = true },
    { "POST", "/v1/images/import", CLASS_CONTAINED, "image.import", .handler = serve_image_import,
      .raw_body = true },
    { "POST", "/v1/images/save", CLASS_CONTAINED, "image.save", .handler = serve_save },
    { "POST", SANDBOX "/image", CLASS_CONTAINED, "image.commit", sandbox_commit_layer,
      .open = OPEN_TO_PEOPLE },
    { "POST", SANDBOX "/images", CLASS_CONTAINED, "sandbox.pull", sandbox_add_image },
    { "POST", SANDBOX "/files/changes", CLASS_CONTAINED, "files.changes",
      FILE_TOOL("changes-list") },

    { "GET", "/v1/volumes", CLASS_READ, NULL, volume_list, .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/volumes", CLASS_CONTAINED, "volume.create", volume_create,
      .open = OPEN_TO_PEOPLE },
    { "GET", "/v1/volumes/{name}", CLASS_READ, NULL, volume_inspect, .open = OPEN_TO_PEOPLE },
    { "DELETE", "/v1/volumes/{name}", CLASS_DESTRUCTIVE, "volume.remove", volume_remove,
      .open = OPEN_TO_PEOPLE },

    { "GET", "/v1/policy", CLASS_READ, NULL, engine_show_policy, .open = OPEN_TO_PEOPLE },
    { "GET", "/v1/licence", CLASS_READ, .handler = serve_licence, .open = OPEN_TO_PEOPLE },
    { "PUT", "/v1/licence", CLASS_CONTAINED, "licence.install", .handler = serve_licence_install },
    { "GET", "/v1/tokens", CLASS_READ, .handler = serve_tokens, .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/tokens", CLASS_CONTAINED, "token.new", .handler = serve_new_token,
      .open = OPEN_TO_PEOPLE },
    { "DELETE", "/v1/tokens/{name}", CLASS_CONTAINED, "token.revoke", .handler = serve_revoke_token,
      .open = OPEN_TO_PEOPLE },

    { "GET", "/v1/approvals", CLASS_READ, .handler = serve_approvals, .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/approvals", CLASS_CONTAINED, "approval.submit", .handler = serve_approval_submit,
      .open = OPEN_TO_PEOPLE },
    { "GET", "/v1/approvals/terms/{item}", CLASS_READ, .handler = serve_approval_terms,
      .open = OPEN_TO_AGENTS },
    { "GET", "/v1/approvals/refused/{item}", CLASS_READ, .handler = serve_refused_call,
      .open = OPEN_TO_PEOPLE },

    { "GET", "/v1/audit", CLASS_READ, NULL, engine_audit_status },
    { "GET", "/v1/audit/entries", CLASS_READ, .handler = serve_audit_entries,
      .open = OPEN_TO_AGENTS },
    { "GET", "/v1/audit/verify", CLASS_READ, NULL, engine_audit_verify },
    { "GET", "/v1/audit/checkpoint", CLASS_READ, NULL, engine_audit_checkpoint },
    { "POST", "/v1/audit/reload", CLASS_CONTAINED, "audit.reload", engine_audit_reload },

    { "GET", "/v1/sandboxes", CLASS_READ, NULL, sandbox_list, .open = OPEN_TO_AGENTS },
    { "POST", "/v1/sandboxes", CLASS_CONTAINED, "sandbox.create", sandbox_create,
      .open = OPEN_TO_AGENTS },
    { "GET", SANDBOX, CLASS_READ, NULL, sandbox_inspect },
    { "DELETE", SANDBOX, CLASS_DESTRUCTIVE, "sandbox.remove", sandbox_remove },
    { "POST", SANDBOX "/stop", CLASS_CONTAINED, "sandbox.stop", sandbox_stop },
    { "POST", SANDBOX "/start", CLASS_CONTAINED, "sandbox.start", sandbox_start },
    { "POST", SANDBOX "/suspend", CLASS_CONTAINED, "sandbox.suspend", sandbox_suspend },
    { "POST", SANDBOX "/resume", CLASS_CONTAINED, "sandbox.resume", sandbox_resume },
    { "POST", SANDBOX "/ttl", CLASS_CONTAINED, "sandbox.ttl", sandbox_renew },
    { "POST", SANDBOX "/commit", CLASS_CONTAINED, "sandbox.commit", sandbox_commit,
      .open = OPEN_TO_PEOPLE },
    { "GET", SANDBOX "/console", CLASS_READ, NULL, sandbox_console },
    { "GET", SANDBOX "/logs", CLASS_READ, .handler = serve_logs },

    { "GET", "/v1/events", CLASS_READ, .handler = serve_events, .upgrades = true,
      .open = OPEN_TO_AGENTS },
    { "POST", SANDBOX "/rename", CLASS_CONTAINED, "sandbox.rename", sandbox_rename,
      .open = OPEN_TO_PEOPLE },
    { "POST", SANDBOX "/main/attach", CLASS_CONTAINED, "main.attach", ATTACHMENT("attach") },
    { "GET", SANDBOX "/main/wait", CLASS_READ, ATTACHMENT("wait") },
    { "GET", SANDBOX "/main/log", CLASS_READ, ATTACHMENT("log") },
    { "POST", SANDBOX "/main/stop", CLASS_CONTAINED, "main.stop", main_stop },
    { "POST", SANDBOX "/main/restart", CLASS_CONTAINED, "main.restart", main_restart },
    { "POST", SANDBOX "/main/signal", CLASS_CONTAINED, "main.signal", main_signal },
    { "POST", SANDBOX "/main/pause", CLASS_CONTAINED, "main.pause", main_pause },
    { "POST", SANDBOX "/main/resize", CLASS_CONTAINED, "main.resize", main_resize },
    { "POST", SANDBOX "/main/update", CLASS_CONTAINED, "main.update", main_update },
    { "POST", SANDBOX "/processes", CLASS_CONTAINED, "sandbox.processes", STREAM_OF("processes") },
    { "POST", SANDBOX "/usage", CLASS_CONTAINED, "sandbox.usage", STREAM_OF("usage") },
    { "POST", SANDBOX "/archive/read", CLASS_CONTAINED, "files.read", FILE_TOOL("archive-read") },
    { "POST", SANDBOX "/archive/write", CLASS_CONTAINED, "files.write",
      FILE_TOOL("archive-write") },

    { "GET", SANDBOX "/checkpoints", CLASS_READ, NULL, sandbox_checkpoints },
    { "POST", SANDBOX "/checkpoints", CLASS_CONTAINED, "sandbox.checkpoint", sandbox_checkpoint },
    { "POST", SANDBOX "/rewind", CLASS_DESTRUCTIVE, "sandbox.rewind", sandbox_rewind },
    { "POST", SANDBOX "/fork", CLASS_CONTAINED, "sandbox.fork", sandbox_fork },
    { "POST", SANDBOX "/restore", CLASS_DESTRUCTIVE, "sandbox.restore", sandbox_restore },

    { "POST", SANDBOX "/exec", CLASS_CONTAINED, "sandbox.exec", STREAM_OF(NULL) },
    { "POST", SANDBOX "/attach", CLASS_CONTAINED, "sandbox.attach", .handler = serve_attach,
      .upgrades = true },
    { "POST", SANDBOX "/files/write", CLASS_CONTAINED, "files.write", STREAM_OF("files-write") },
    { "POST", SANDBOX "/files/read", CLASS_CONTAINED, "files.read", STREAM_OF("files-read") },
    { "POST", SANDBOX "/files/census", CLASS_CONTAINED, "files.census", STREAM_OF("files-census") },
    { "POST", SANDBOX "/workspace/load", CLASS_CONTAINED, "workspace.load",
      STREAM_OF("workspace-load") },
    { "POST", SANDBOX "/workspace/changes", CLASS_CONTAINED, "workspace.changes",
      STREAM_OF("workspace-changes") },
    { "POST", SANDBOX "/workspace/commits", CLASS_CONTAINED, "workspace.commits",
      STREAM_OF("workspace-commits") },
    { "POST", SANDBOX "/workspace/applied", CLASS_CONTAINED, "workspace.apply",
      .handler = serve_apply, .subject = "workspace-applied", .upgrades = true },
    { "POST", SANDBOX "/workspace/sync", CLASS_CONTAINED, "workspace.sync",
      STREAM_OF("workspace-sync") },
    { "POST", SANDBOX "/workspace/seed", CLASS_CONTAINED, "workspace.load", sowing_offer },
    { "PUT", SANDBOX "/workspace/seed", CLASS_CONTAINED, "workspace.load", .handler = serve_seed,
      .raw_body = true },
    { "GET", SANDBOX "/workspace/baseline", CLASS_READ, RECORD(WORKSPACE_BASELINE_FILE) },
    { "PUT", SANDBOX "/workspace/baseline", CLASS_CONTAINED, "workspace.baseline",
      NEW_RECORD(WORKSPACE_BASELINE_FILE) },
    { "GET", SANDBOX "/workspace/review", CLASS_READ, RECORD(WORKSPACE_REVIEW_FILE) },
    { "PUT", SANDBOX "/workspace/review", CLASS_CONTAINED, "workspace.review",
      NEW_RECORD(WORKSPACE_REVIEW_FILE) },

    { "GET", SANDBOX "/egress", CLASS_READ, NULL, sandbox_egress },
    { "POST", SANDBOX "/egress", CLASS_ESCALATING, "sandbox.egress", sandbox_change_egress,
      .open = OPEN_TO_AGENTS },
    { "GET", SANDBOX "/rules", CLASS_READ, NULL, sandbox_rules },
    { "PUT", SANDBOX "/rules", CLASS_ESCALATING, "sandbox.rules.set", sandbox_set_rules,
      .open = OPEN_TO_PEOPLE },
    { "GET", SANDBOX "/rules/history", CLASS_READ, NULL, sandbox_call_history },
    { "PUT", SANDBOX "/secrets/{item}", CLASS_ESCALATING, "secret.set", .handler = serve_secret,
      .open = OPEN_TO_AGENTS, .raw_body = true },
    { "GET", SANDBOX "/capture", CLASS_READ, .handler = handle_get_capture },
    { "POST", SANDBOX "/capture", CLASS_CONTAINED, "sandbox.capture", sandbox_start_capture },
    { "GET", SANDBOX "/ports", CLASS_READ, NULL, sandbox_ports },
    { "POST", SANDBOX "/ports", CLASS_ESCALATING, "sandbox.port.add", sandbox_add_port,
      .open = OPEN_TO_AGENTS },
    { "DELETE", SANDBOX "/ports/{item}", CLASS_CONTAINED, "sandbox.port.remove",
      sandbox_remove_port, .subject = "host" },

    { "GET", "/v1/evidence", CLASS_CONTAINED, "evidence.export", .handler = serve_evidence,
      .open = OPEN_TO_AUDITORS },

    { "GET", "/v1/networks", CLASS_READ, NULL, networks_list, .open = OPEN_TO_AGENTS },
    { "POST", "/v1/networks", CLASS_CONTAINED, "network.create", networks_create,
      .open = OPEN_TO_PEOPLE },
    { "GET", NETWORK, CLASS_READ, NULL, networks_inspect, .open = OPEN_TO_PEOPLE },
    { "DELETE", NETWORK, CLASS_CONTAINED, "network.remove", networks_remove,
      .open = OPEN_TO_PEOPLE },
    { "POST", NETWORK "/connect", CLASS_ESCALATING, "network.connect", networks_connect,
      .open = OPEN_TO_PEOPLE },
    { "POST", NETWORK "/disconnect", CLASS_CONTAINED, "network.disconnect", networks_disconnect,
      .open = OPEN_TO_PEOPLE },

    { "GET", "/v1/snapshots", CLASS_READ, NULL, snapshot_list, .open = OPEN_TO_AGENTS },
    { "POST", "/v1/snapshots", CLASS_CONTAINED, "snapshot.create", snapshot_create,
      .open = OPEN_TO_AGENTS },
    { "PUT", SNAPSHOT, CLASS_CONTAINED, "snapshot.import", .handler = serve_import,
      .open = OPEN_TO_PEOPLE, .raw_body = true },
    { "DELETE", SNAPSHOT, CLASS_DESTRUCTIVE, "snapshot.remove", snapshot_remove },
    { "POST", SNAPSHOT "/seal", CLASS_CONTAINED, "snapshot.seal", snapshot_seal },
    { "GET", SNAPSHOT "/export", CLASS_ESCALATING, "snapshot.export", .handler = serve_export },
    { "POST", SNAPSHOT "/push", CLASS_ESCALATING, "snapshot.push", .handler = serve_snapshot_push },
    { "POST", SNAPSHOT "/pull", CLASS_CONTAINED, "snapshot.pull", .handler = serve_snapshot_pull,
      .open = OPEN_TO_PEOPLE },

    { "GET", "/v1/mcp/tools", CLASS_READ, NULL, mcp_list_tools, .open = OPEN_TO_AGENTS },
    { "GET", "/v1/mcp/changes", CLASS_READ, .handler = serve_mcp_changes, .open = OPEN_TO_AGENTS },
    { "POST", "/v1/mcp/calls", CLASS_CONTAINED, "mcp.call", .handler = serve_mcp_call,
      .open = OPEN_TO_AGENTS, .upgrades = true },
    { "GET", "/v1/mcp/servers", CLASS_READ, NULL, mcp_list_servers, .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/mcp/servers", CLASS_CONTAINED, "mcp.add", mcp_add_server,
      .open = OPEN_TO_PEOPLE },
    { "DELETE", "/v1/mcp/servers/{name}", CLASS_CONTAINED, "mcp.remove", mcp_remove_server,
      .open = OPEN_TO_PEOPLE },
    { "GET", "/v1/mcp/servers/{name}/pins", CLASS_READ, NULL, mcp_show_pins,
      .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/mcp/servers/{name}/pins", CLASS_CONTAINED, "mcp.pin", mcp_accept_pins,
      .open = OPEN_TO_PEOPLE },
    { "PUT", "/v1/mcp/agents/{name}", CLASS_CONTAINED, "mcp.agent", mcp_set_agent,
      .open = OPEN_TO_PEOPLE },
    { "GET", "/v1/mcp/held", CLASS_READ, NULL, mcp_list_held, .open = OPEN_TO_PEOPLE },
    { "POST", "/v1/mcp/held/{name}/approve", CLASS_CONTAINED, "mcp.approve", mcp_approve_held,
      .open = OPEN_TO_PEOPLE },
    { "DELETE", "/v1/mcp/held/{name}", CLASS_CONTAINED, "mcp.refuse", mcp_refuse_held,
      .open = OPEN_TO_PEOPLE },
    { 0 },
};
