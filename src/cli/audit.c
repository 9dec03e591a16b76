/* audit.c - `kosa8 audit`. It reads the files itself where it may, so it works when the daemon will
 * not start. An agent, or a user of a shared daemon, asks the daemon. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/cef.h"
#include "audit/folder.h"
#include "audit/listing.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/launch.h"
#include "cli/print.h"
#include "cli/table.h"
#include "http/api.h"

/* Fixed widths, so that rows can be printed as they are read. */
#define ROW_FORMAT "%5s  %-20s  %-14s  %-18s  %-16s  %-7s  %s"
#define MAX_DETAIL_LENGTH 160
#define FOLLOW_PAUSE_MS 200

static char *in_home(const char *name)
{
    g_autofree char *home = paths_home();
    return g_build_filename(home, name, NULL);
}

static bool is_anothers(const char *folder)
{
    return client_token() || launch_shared_address() ||
           (access(folder, R_OK | X_OK) != 0 && errno == EACCES);
}

static char *cell(const AuditEntry *entry, EntryField field)
{
    g_autoptr(json_t) value = audit_entry_value(entry, field);
    size_t size = json_string_length(value);
    return size > 0 ? text_escape(json_string_value(value), (gssize)size) : g_strdup("-");
}

static char *detail_cell(const AuditEntry *entry)
{
    g_autoptr(json_t) detail = audit_entry_value(entry, ENTRY_DETAIL);
    if (json_object_size(detail) == 0)
        return g_strdup("-");
    g_autofree char *text = json_canonical(detail);
    if (g_utf8_strlen(text, -1) <= MAX_DETAIL_LENGTH)
        return g_steal_pointer(&text);
    g_autofree char *start = g_utf8_substring(text, 0, MAX_DETAIL_LENGTH);
    return g_strconcat(start, "... (--json shows all)", NULL);
}

static void show_row(const AuditEntry *entry)
{
    g_autofree char *sequence = g_strdup_printf("%" PRIu64, entry->sequence);
    g_autofree char *time = cell(entry, ENTRY_TIME);
    g_autofree char *second = g_strdup_printf("%.19sZ", time);
    g_autofree char *kind = cell(entry, ENTRY_ACTOR_KIND);
    g_autofree char *name = cell(entry, ENTRY_ACTOR);
    g_autofree char *actor = g_strconcat(kind, ":", name, NULL);
    g_autofree char *action = cell(entry, ENTRY_ACTION);
    g_autofree char *target = cell(entry, ENTRY_TARGET);
    g_autofree char *status = cell(entry, ENTRY_STATUS);
    g_autofree char *detail = detail_cell(entry);
    print_line(ROW_FORMAT, sequence, second, actor, action, target, status, detail);
}

typedef struct {
    enum {
        STYLE_TABLE,
        STYLE_JSONL,
        STYLE_CEF,
    } style;
    FILE *file;
    bool has_heading;
    GString *received; /* from the daemon, short of a whole line */
} Output;

static bool show_entry(Reader line, void *data, GError **error)
{
    Output *output = data;
    AuditEntry entry;
    if (!audit_entry_parse(line, &entry))
        return fail(error, "audit.damaged", "the daemon sent what is not an entry");
    if (output->style == STYLE_JSONL) {
        fprintf(output->file, "%.*s\n", (int)line.left, line.at);
    } else if (output->style == STYLE_CEF) {
        g_autoptr(GString) text = g_string_new(NULL);
        audit_cef_append(text, &entry);
        fprintf(output->file, "%s\n", text->str);
    } else {
        if (!output->has_heading)
            print_line(ROW_FORMAT, "SEQ", "TIME", "ACTOR", "ACTION", "TARGET", "STATUS", "DETAIL");
        output->has_heading = true;
        show_row(&entry);
    }
    return !ferror(output->file) || fail_errno(error, "cannot write the entries");
}

/* Ends when whoever reads the output has gone. */
static bool pause_following(void *data)
{
    const Output *output = data;
    return fflush(output->file) == 0 &&
           poll(&(struct pollfd){ .fd = fileno(output->file) }, 1, FOLLOW_PAUSE_MS) <= 0;
}

static bool show_received(void *data, const void *bytes, size_t size, GError **error)
{
    Output *output = data;
    GString *received = g_string_append_len(output->received, bytes, (gssize)size);
    Reader rest = reader_of(received->str, received->len), line;
    while (reader_until(&rest, '\n', &line))
        if (!show_entry(line, output, error))
            return false;
    g_string_erase(received, 0, (gssize)(received->len - rest.left));
    fflush(output->file);
    return received->len < AUDIT_MAX_LINE_SIZE || show_entry(rest, output, error);
}

static bool show_entries(const json_t *args, Output *output, GError **error)
{
    g_autofree char *folder = in_home("audit");
    g_autoptr(GString) received = g_string_new(NULL);
    output->received = received;
    bool is_remote = is_anothers(folder);
    if (!is_remote && audit_folder_is_unused(folder))
        print_notice("there is no audit log in %s yet", folder);
    bool listed = is_remote
                      ? client_fetch_stream("/v1/audit/entries", args, show_received, output, error)
                      : audit_list(folder, args,
                                   &(AuditListener){ show_entry, pause_following, output }, error);
    bool flushed = fflush(output->file) == 0;
    return listed && (flushed || errno == EPIPE || fail_errno(error, "cannot write the entries"));
}

/* Parses the filters and `own`. Returns the arguments of audit_list(). */
static json_t *parse_filters(Invocation *call, const Option *own, GError **error)
{
    AuditQuery query = { .last = UINT64_MAX };
    bool follow = false;
    const Option filters[] = {
        { "sandbox", 0, OPTION_TEXT, &query.sandbox, "NAME", "Only entries about this sandbox" },
        { "action", 0, OPTION_TEXT, &query.action, "ACTION",
          "Only this action, such as sandbox.exec, or this family, such as sandbox" },
        { "actor", 0, OPTION_TEXT, &query.actor, "WHO",
          "Only this name, or this kind: human, agent, tool, guest or policy" },
        { "status", 0, OPTION_TEXT, &query.status, "STATUS", "Only intent, ok, failed or denied" },
        { "since", 0, OPTION_TEXT, &query.since, "TIME",
          "From this time, date (UTC) or duration ago, such as 2h" },
        { "until", 0, OPTION_TEXT, &query.until, "TIME", "Before this time, date or duration ago" },
        { "last", 'n', OPTION_COUNT, &query.last, "N", "Only the newest N entries that match" },
        { "follow", 'f', OPTION_FLAG, &follow, NULL, "Then wait, and show each new entry" },
        { 0 },
    };
    if (!command_parse_tables(call, (const Option *[]){ filters, own, NULL }, 0, 0, error))
        return NULL;
    json_t *last = query.last == UINT64_MAX ? NULL : json_integer((json_int_t)query.last);
    json_t *args = json_pack("{ss* ss* ss* ss* ss* ss* so* sb}", "sandbox", query.sandbox, "action",
                             query.action, "actor", query.actor, "status", query.status, "since",
                             query.since, "until", query.until, "last", last, "follow", follow);
    if (!args)
        command_misused(call, error, "a filter is not UTF-8 text");
    return args;
}

static bool run_log(Invocation *call, GError **error)
{
    g_autoptr(json_t) args = parse_filters(call, NULL, error);
    return args &&
           show_entries(args, &(Output){ call->json ? STYLE_JSONL : STYLE_TABLE, stdout }, error);
}

static bool run_export(Invocation *call, GError **error)
{
    const char *format = "jsonl", *path = NULL;
    const Option options[] = {
        { "format", 0, OPTION_TEXT, &format, "FORMAT",
          "jsonl, exactly as stored (default), or cef" },
        { "output", 'o', OPTION_TEXT, &path, "FILE", "Write to this new file" },
        { 0 },
    };
    g_autoptr(json_t) args = parse_filters(call, options, error);
    if (!args)
        return false;
    bool is_cef = g_str_equal(format, "cef");
    if (!is_cef && !g_str_equal(format, "jsonl"))
        return command_misused(call, error, "--format is jsonl or cef, not '%s'", format);
    Output output = { is_cef ? STYLE_CEF : STYLE_JSONL, path ? fopen(path, "wxe") : stdout };
    if (!output.file)
        return errno == EEXIST
                   ? fail(error, "file.exists", "%s exists already\nChoose another name.", path)
                   : fail_errno(error, "cannot write %s", path);
    bool exported = show_entries(args, &output, error);
    bool is_empty = path && ftell(output.file) == 0;
    if (path && fclose(output.file) != 0 && exported)
        return fail_errno(error, "cannot write %s", path);
    if (!exported && is_empty)
        unlink(path);
    return exported;
}

static bool load_checkpoint(const char *path, const char *trust, AuditCheckpoint *ret,
                            GError **error)
{
    g_autofree char *own = in_home(AUDIT_CHECKPOINT_KEY_PATH ".pub");
    if (!trust && !launch_shared_address() && access(own, R_OK) == 0)
        trust = own;
    if (!trust)
        print_notice("the checkpoint's signer is not checked; name its key with --trust");
    g_autoptr(Key) trusted = trust ? key_load_public(trust, error) : NULL;
    return (!trust || trusted) && audit_checkpoint_load(path, trusted, ret, error);
}

static json_t *ask_for_verdict(const char *against, GError **error)
{
    g_autofree char *text =
        against ? file_read_text(against, AUDIT_CHECKPOINT_MAX_FILE_SIZE, error) : NULL;
    g_autoptr(json_t) parsed = text ? json_parse(text, strlen(text), error) : NULL;
    if (against && !parsed)
        return NULL;
    g_autofree char *compact = parsed ? json_canonical(parsed) : NULL;
    g_autoptr(json_t) args = json_pack("{ss*}", "against", compact);
    return client_call("GET", "/v1/audit/verify", args, error);
}

static json_t *reach_verdict(const char *against, const char *trust, GError **error)
{
    AuditCheckpoint loaded;
    if (against && !load_checkpoint(against, trust, &loaded, error))
        return NULL;
    g_autofree char *folder = in_home("audit");
    if (is_anothers(folder))
        return ask_for_verdict(against, error);
    return audit_verdict(folder, against ? &loaded : NULL);
}

static void show_success(const json_t *verdict)
{
    int64_t last = json_get_integer(verdict, "entries", 0);
    int64_t retired = json_get_integer(verdict, "retired", 0);
    int64_t tip = json_get_integer(verdict, "tip", 0);
    int64_t unfinished = json_get_integer(verdict, "unfinished_bytes", 0);
    const json_t *against = json_object_get(verdict, "against");
    print_line("OK: %" PRId64 " %s verified in audit log %s", last - retired,
               last - retired == 1 ? "entry" : "entries", json_get_string(verdict, "log"));
    if (against)
        print_line("OK: the log has only grown since the checkpoint of %s, at entry %" PRId64,
                   json_get_string(against, "time"), json_get_integer(against, "size", 0));
    if (retired > 0)
        print_notice("entries 1 to %" PRId64 " were retired, and an anchor stands for them",
                     retired);
    if (last > tip)
        print_notice("the tip is at entry %" PRId64 "; the rest is being written, or was when the "
                     "daemon died",
                     tip);
    if (unfinished > 0)
        print_notice("the last %" PRId64 " bytes are an unfinished write, and no part of the log",
                     unfinished);
}

static bool run_verify(Invocation *call, GError **error)
{
    const char *against = NULL, *trust = NULL;
    const Option options[] = {
        { "against", 0, OPTION_TEXT, &against, "CHECKPOINT",
          "Also check that the log has only grown since this checkpoint" },
        { "trust", 0, OPTION_TEXT, &trust, "KEY.pub",
          "The key that must have signed it (default: this host's)" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 0, error))
        return false;
    if (trust && !against)
        return command_misused(call, error, "--trust needs --against");
    g_autoptr(json_t) verdict = reach_verdict(against, trust, error);
    if (!verdict)
        return false;
    bool sound = json_get_bool(verdict, "ok");
    if (call->json)
        print_json(verdict);
    else if (sound)
        show_success(verdict);
    return sound || api_error_from_json(verdict, error);
}

static bool run_checkpoint(Invocation *call, GError **error)
{
    const char *path = NULL;
    const Option options[] = {
        { "output", 'o', OPTION_TEXT, &path, "FILE", "Write it to this new file" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 0, error))
        return false;
    /* An earlier checkpoint is evidence, which a later one cannot replace. */
    if (path && access(path, F_OK) == 0)
        return fail(error, "file.exists", "%s exists already\nChoose another name.", path);
    g_autoptr(json_t) checkpoint = client_call("GET", "/v1/audit/checkpoint", NULL, error);
    if (!checkpoint)
        return false;
    g_autofree char *text = json_canonical(checkpoint);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    if (path && !file_replace(path, line, strlen(line), error))
        return false;
    if (path && !call->json)
        print_line("%s covers entries 1 to %" PRId64 ". Keep it on another machine.", path,
                   json_get_integer(checkpoint, "size", 0));
    else
        print_json_line(checkpoint);
    return true;
}

static void show_status(const json_t *status)
{
    int64_t last = json_get_integer(status, "entries", 0);
    double days = (double)json_get_integer(status, "retention_ms", 0) / (24 * 60 * 60 * 1000);
    g_autofree char *retention = days > 0 ? g_strdup_printf("%g days", days) : g_strdup("for ever");
    print_line("Log:       %s", json_get_string(status, "log"));
    print_line("Entries:   %" PRId64 " to %" PRId64, json_get_integer(status, "retired", 0) + 1,
               last);
    print_line("Segments:  %" PRId64, json_get_integer(status, "segments", 0));
    print_line("Kept:      %s", retention);
    print_line("Settings:  %s", json_get_string(status, "source"));

    g_autoptr(Table) table = table_new("SINK", "TYPE", "DELIVERED", "WAITING", "PROBLEM", NULL);
    const json_t *sinks = json_object_get(status, "sinks"), *sink;
    size_t i;
    json_array_foreach (sinks, i, sink) {
        int64_t delivered = json_get_integer(sink, "delivered", 0);
        table_add(table, json_get_string(sink, "name"));
        table_add(table, json_get_string(sink, "type"));
        table_add_format(table, "%" PRId64, delivered);
        table_add_format(table, "%" PRId64, last - delivered);
        table_add(table, json_get_string(sink, "error"));
    }
    if (json_array_size(sinks) > 0)
        table_print(table);
    else
        print_line("Sinks:     none");
}

static bool report_status(Invocation *call, const char *method, const char *path, GError **error)
{
    g_autoptr(json_t) status =
        command_parse(call, NULL, 0, 0, error) ? client_call(method, path, NULL, error) : NULL;
    if (status && call->json)
        print_json(status);
    else if (status)
        show_status(status);
    return status != NULL;
}

static bool run_status(Invocation *call, GError **error)
{
    return report_status(call, "GET", "/v1/audit", error);
}

static bool run_reload(Invocation *call, GError **error)
{
    return report_status(call, "POST", "/v1/audit/reload", error);
}

static const Command *const subcommands[] = {
    &(const Command){ "log", "Show what was done, oldest first", "[OPTIONS]",
                      "kosa8 audit log --sandbox dev -n 20\nkosa8 audit log -f --status denied",
                      run_log, .reports = true },
    &(const Command){ "verify", "Check that no entry was changed, removed, added or moved",
                      "[OPTIONS]", "kosa8 audit verify\nkosa8 audit verify --against monday.json",
                      run_verify, .reports = true },
    &(const Command){ "checkpoint", "Sign the log as it stands, to verify against later",
                      "[OPTIONS]", "kosa8 audit checkpoint -o monday.json", run_checkpoint,
                      .reports = true },
    &(const Command){ "export", "Write entries as JSON lines or CEF", "[OPTIONS]",
                      "kosa8 audit export --format cef --since 2026-01-01 -o audit.cef",
                      run_export },
    &(const Command){ "status", "Show retention, and how far each sink has got", "[OPTIONS]",
                      "kosa8 audit status", run_status, .reports = true },
    &(const Command){ "reload", "Take up changes to audit.yaml", "[OPTIONS]", "kosa8 audit reload",
                      run_reload, .reports = true },
    NULL,
};

const Command audit_command = {
    .name = "audit",
    .summary = "Read, verify and export the audit log",
    .usage = "COMMAND",
    .example = "kosa8 audit log -n 20\nkosa8 audit verify",
    .subcommands = subcommands,
};
