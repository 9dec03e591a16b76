#include "audit/cef.h"

#include <inttypes.h>

#define OPENING "CEF:0|kosa8|kosa8|" KOSA8_VERSION "|"

static const struct {
    const char *opening;
    EntryField field;
} extensions[] = {
    { " externalId=", ENTRY_SEQUENCE },
    { " deviceExternalId=", ENTRY_LOG },
    { " suser=", ENTRY_ACTOR },
    { " act=", ENTRY_ACTION },
    { " outcome=", ENTRY_STATUS },
    { " cs1Label=actorKind cs1=", ENTRY_ACTOR_KIND },
    { " cs2Label=target cs2=", ENTRY_TARGET },
    { " cs3Label=refs cs3=", ENTRY_REFS },
    { " cs4Label=prev cs4=", ENTRY_PREVIOUS },
    { " cs5Label=mac cs5=", ENTRY_MAC },
    { " msg=", ENTRY_DETAIL },
};

/* Values stay as the entry spells them, so none holds a line break. `special` would end one. */
static void append_escaped(GString *text, Reader value, uint8_t special)
{
    for (uint8_t byte; reader_u8(&value, &byte);) {
        if (byte == '\\' || byte == special)
            g_string_append_c(text, '\\');
        g_string_append_c(text, (char)byte);
    }
}

static int severity_of(const AuditEntry *entry)
{
    Reader status = entry->fields[ENTRY_STATUS];
    return reader_equals(status, "denied") ? 7 : reader_equals(status, "failed") ? 5 : 3;
}

void audit_cef_append(GString *text, const AuditEntry *entry)
{
    g_string_append(text, OPENING);
    append_escaped(text, entry->fields[ENTRY_ACTION], '|');
    g_string_append_c(text, '|');
    append_escaped(text, entry->fields[ENTRY_ACTION], '|');
    g_string_append_c(text, ' ');
    append_escaped(text, entry->fields[ENTRY_STATUS], '|');

    int64_t time;
    if (!audit_time_parse(entry->fields[ENTRY_TIME], &time))
        time = 0;
    g_string_append_printf(text, "|%d|rt=%" PRId64, severity_of(entry), time / 1000);
    for (size_t i = 0; i < G_N_ELEMENTS(extensions); i++) {
        g_string_append(text, extensions[i].opening);
        append_escaped(text, entry->fields[extensions[i].field], '=');
    }
}

void audit_cef_append_checkpoint(GString *text, const char *checkpoint)
{
    g_string_append(text, OPENING "audit.checkpoint|audit.checkpoint ok|1|msg=");
    append_escaped(text, reader_of(checkpoint, strlen(checkpoint)), '=');
}
