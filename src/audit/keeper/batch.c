#include "audit/keeper/batch.h"

#include "audit/cef.h"
#include "audit/segments.h"

/* RFC 5424 6.2.1: the facility "log audit", and two severities. */
#define PRIORITY_INFORMATION (13 * 8 + 6)
#define PRIORITY_WARNING (13 * 8 + 4)
#define MAX_HOST_NAME_LENGTH 255

typedef struct {
    const char *kind; /* entry or checkpoint */
    int64_t time;
    bool is_warning;
    const char *text;
} Message;

static char *host_name(void)
{
    char *name = g_strndup(g_get_host_name(), MAX_HOST_NAME_LENGTH);
    return g_strcanon(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS ".-_", '-');
}

/* RFC 5425 4.3: each message follows its length. */
static void add_for_syslog(GString *batch, const Message *message)
{
    g_autofree char *host = host_name(), *time = audit_time_format(message->time);
    g_autofree char *whole =
        g_strdup_printf("<%d>1 %s %s kosa8 - %s - %s",
                        message->is_warning ? PRIORITY_WARNING : PRIORITY_INFORMATION, time, host,
                        message->kind, message->text);
    g_string_append_printf(batch, "%zu %s", strlen(whole), whole);
}

/* The event is a string, so that the collector keeps the very bytes that the tree hashes. */
static void add_for_splunk(GString *batch, const Message *message)
{
    g_autofree char *host = host_name();
    g_autoptr(json_t) event =
        json_pack("{sf ss ss ss+ ss}", "time", (double)message->time / G_USEC_PER_SEC, "host", host,
                  "source", "kosa8", "sourcetype", "kosa8:", message->kind, "event", message->text);
    g_autofree char *text = json_canonical(event);
    g_string_append_printf(batch, "%s\n", text);
}

static void add_message(GString *batch, const json_t *sink, const Message *message)
{
    const char *type = json_get_string(sink, "type");
    if (g_str_equal(type, "syslog"))
        add_for_syslog(batch, message);
    else if (g_str_equal(type, "splunk"))
        add_for_splunk(batch, message);
    else
        g_string_append_printf(batch, "%s\n", message->text);
}

static bool wants_cef(const json_t *sink)
{
    return g_strcmp0(json_get_string(sink, "format"), "cef") == 0;
}

static void add_entry(GString *batch, const json_t *sink, Reader line, const AuditEntry *entry)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (wants_cef(sink))
        audit_cef_append(text, entry);
    else
        g_string_append_len(text, (const char *)line.at, (gssize)line.left);
    Reader status = entry->fields[ENTRY_STATUS];
    Message message = { .kind = "entry",
                        .is_warning =
                            reader_equals(status, "denied") || reader_equals(status, "failed"),
                        .text = text->str };
    if (!audit_time_parse(entry->fields[ENTRY_TIME], &message.time) || message.time < 0)
        message.time = g_get_real_time();
    add_message(batch, sink, &message);
}

bool batch_add_entries(GString *batch, const json_t *sink, const AuditView *view, AuditPosition *at,
                       uint64_t last, GError **error)
{
    g_autoptr(AuditReader) reader = audit_reader_new(view->folder, at);
    AuditPosition read = *at;
    while (at->sequence < last && batch->len < BATCH_SIZE) {
        Reader line;
        AuditEntry entry;
        LineKind kind = audit_reader_next(reader, &line, error);
        if (kind == LINE_ERROR)
            return false;
        if (kind == LINE_END)
            return batch->len > 0 ||
                   fail(error, "audit.damaged",
                        "the audit log ends before its tip\nRun 'kosa8 audit verify'.");
        if (kind == LINE_SEGMENT) {
            read.first = audit_reader_segment(reader);
            read.first = read.first ? read.first : view->tip.first;
            read.offset = 0;
            continue;
        }
        read.offset += line.left + (kind == LINE_WHOLE);
        if (kind != LINE_WHOLE || !audit_entry_parse(line, &entry))
            continue;
        add_entry(batch, sink, line, &entry);
        /* A forged number must not make later entries count as sent. */
        if (audit_entry_is_authentic(&entry, view->key) && entry.sequence <= last)
            read.sequence = entry.sequence;
        memcpy(read.mac, entry.fields[ENTRY_MAC].at, DIGEST_HEX_LENGTH);
        *at = read;
    }
    return true;
}

void batch_add_checkpoint(GString *batch, const json_t *sink, const json_t *checkpoint)
{
    g_autofree char *json = json_canonical(checkpoint);
    g_autoptr(GString) cef = g_string_new(NULL);
    audit_cef_append_checkpoint(cef, json);
    add_message(
        batch, sink,
        &(Message){ "checkpoint", g_get_real_time(), false, wants_cef(sink) ? cef->str : json });
}
