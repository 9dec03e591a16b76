/* audit.c - `kosa8 audit`. It reads the files itself, so it works when the daemon will not start.
 */
#include <inttypes.h>
#include <stdio.h>

#include "audit/folder.h"
#include "audit/query.h"
#include "audit/verify.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/print.h"

/* Fixed widths, so that rows can be printed as they are read. */
#define ROW_FORMAT "%5s  %-20s  %-14s  %-18s  %-16s  %-7s  %s"
#define MAX_DETAIL_LENGTH 160

static char *audit_folder(void)
{
    g_autofree char *home = paths_home();
    return g_build_filename(home, "audit", NULL);
}

static char *cell(const json_t *entry, const char *name)
{
    const json_t *value = json_object_get(entry, name);
    size_t size = json_string_length(value);
    return size > 0 ? text_escape(json_string_value(value), (gssize)size) : g_strdup("-");
}

static char *detail_cell(const json_t *entry)
{
    const json_t *detail = json_object_get(entry, "detail");
    if (json_object_size(detail) == 0)
        return g_strdup("-");
    g_autofree char *text = json_canonical(detail);
    if (g_utf8_strlen(text, -1) <= MAX_DETAIL_LENGTH)
        return g_steal_pointer(&text);
    g_autofree char *start = g_utf8_substring(text, 0, MAX_DETAIL_LENGTH);
    return g_strconcat(start, "... (--json shows all)", NULL);
}

static bool show_row(Reader line, void *unused, GError **error)
{
    g_autoptr(json_t) entry = json_loadb((const char *)line.at, line.left, JSON_ALLOW_NUL, NULL);
    g_autofree char *sequence = g_strdup_printf("%" PRId64, json_get_integer(entry, "seq", 0));
    g_autofree char *time = cell(entry, "time");
    g_autofree char *second = g_strdup_printf("%.19sZ", time);
    g_autofree char *kind = cell(entry, "actor_kind");
    g_autofree char *name = cell(entry, "actor");
    g_autofree char *actor = g_strconcat(kind, ":", name, NULL);
    g_autofree char *action = cell(entry, "action");
    g_autofree char *target = cell(entry, "target");
    g_autofree char *status = cell(entry, "status");
    g_autofree char *detail = detail_cell(entry);
    print_line(ROW_FORMAT, sequence, second, actor, action, target, status, detail);
    return true;
}

static bool show_line(Reader line, void *unused, GError **error)
{
    printf("%.*s\n", (int)line.left, line.at);
    return true;
}

static bool run_log(Invocation *call, GError **error)
{
    AuditQuery query = { .last = UINT64_MAX };
    const Option options[] = {
        { "sandbox", 0, OPTION_TEXT, &query.sandbox, "NAME", "Only entries about this sandbox" },
        { "action", 0, OPTION_TEXT, &query.action, "ACTION",
          "Only this action, such as sandbox.exec, or this family, such as sandbox" },
        { "last", 'n', OPTION_COUNT, &query.last, "N", "Only the newest N entries that match" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 0, error))
        return false;

    g_autofree char *folder = audit_folder();
    if (audit_folder_is_unused(folder)) {
        print_notice("there is no audit log in %s yet", folder);
        return true;
    }
    if (!call->json)
        print_line(ROW_FORMAT, "SEQ", "TIME", "ACTOR", "ACTION", "TARGET", "STATUS", "DETAIL");
    if (!audit_query(folder, &query, UINT64_MAX, call->json ? show_line : show_row, NULL, error))
        return false;

    /* A damaged log is still worth reading, but must never pass for a sound one. */
    fflush(stdout);
    AuditReport report;
    return audit_verify(folder, &report, error);
}

static json_t *describe_success(const AuditReport *report)
{
    return json_pack("{sb ss ss sI ss sI sI}", "ok", true, "log", report->log_id, "key",
                     report->key_id, "entries", (json_int_t)report->end.sequence, "mac",
                     report->end.mac, "tip", (json_int_t)report->tip.sequence, "unfinished_bytes",
                     (json_int_t)report->unfinished_size);
}

static json_t *describe_failure(const AuditReport *report, const GError *error)
{
    g_autofree char *cause = error_cause(error);
    json_t *entry = report->fault ? json_integer((json_int_t)report->faulty_entry) : NULL;
    return json_pack("{sb ss? so? s{ss ss ss?}}", "ok", false, "fault", report->fault, "entry",
                     entry, "error", "code", error_code(error), "message", cause, "fix",
                     error_fix(error));
}

static void show_success(const AuditReport *report)
{
    uint64_t count = report->end.sequence;
    print_line("OK: %" PRIu64 " %s verified in audit log %s", count,
               count == 1 ? "entry" : "entries", report->log_id);
    if (count > report->tip.sequence)
        print_notice("the tip is at entry %" PRIu64 "; the rest is being written, or was when the "
                     "daemon died",
                     report->tip.sequence);
    if (report->unfinished_size > 0)
        print_notice("the last %" PRIu64 " bytes are an unfinished write, and no part of the log",
                     report->unfinished_size);
}

static bool run_verify(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 0, 0, error))
        return false;

    g_autofree char *folder = audit_folder();
    AuditReport report;
    GError *failure = NULL;
    bool sound = audit_verify(folder, &report, &failure);
    if (call->json) {
        g_autoptr(json_t) result =
            sound ? describe_success(&report) : describe_failure(&report, failure);
        print_json(result);
    } else if (sound) {
        show_success(&report);
    }
    if (!sound)
        g_propagate_error(error, failure);
    return sound;
}

static const Command log_command = {
    .name = "log",
    .summary = "Show what was done, oldest first",
    .usage = "[OPTIONS]",
    .example = "kosa8 audit log --sandbox dev -n 20",
    .run = run_log,
    .reports = true,
};

static const Command verify_command = {
    .name = "verify",
    .summary = "Check that no entry was changed, removed, added or moved",
    .usage = "[OPTIONS]",
    .example = "kosa8 audit verify",
    .run = run_verify,
    .reports = true,
};

const Command audit_command = {
    .name = "audit",
    .summary = "Read and verify the audit log",
    .usage = "COMMAND",
    .example = "kosa8 audit log -n 20\nkosa8 audit verify",
    .subcommands = (const Command *const[]){ &log_command, &verify_command, NULL },
};
