#include "egress/tally.h"

#define TEXT_FIELD(field)                                                                          \
    {                                                                                              \
        offsetof(EgressEvent, field), sizeof((EgressEvent *)0)->field                              \
    }

static const struct {
    size_t offset, capacity;
} text_fields[] = {
    TEXT_FIELD(name), TEXT_FIELD(protocol), TEXT_FIELD(method), TEXT_FIELD(reason),
    TEXT_FIELD(rule), TEXT_FIELD(path),     TEXT_FIELD(data),
};

static const char *text_field(const EgressEvent *event, size_t index)
{
    return (const char *)event + text_fields[index].offset;
}

void egress_event_fill(char *field, size_t capacity, Reader bytes)
{
    Writer out = writer_into(field, capacity - 1);
    for (uint8_t byte; !out.overflowed && reader_u8(&bytes, &byte);) {
        char escape[sizeof "\\xff"];
        if (g_ascii_isprint(byte) && byte != '\\')
            writer_bytes(&out, &byte, 1);
        else
            writer_bytes(&out, escape, (size_t)g_snprintf(escape, sizeof escape, "\\x%02x", byte));
    }
    field[out.size] = '\0';
}

void egress_event_fill_text(char *field, size_t capacity, const char *text)
{
    egress_event_fill(field, capacity, reader_of(text, text ? strlen(text) : 0));
}

void egress_event_encode(const EgressEvent *event, Writer *out)
{
    writer_number(out, 1, event->kind);
    writer_number(out, 4, event->address);
    writer_number(out, 2, event->port);
    writer_number(out, 6, event->size);
    writer_number(out, 4, MIN(event->count, UINT32_MAX));
    for (size_t i = 0; i < G_N_ELEMENTS(text_fields); i++)
        writer_prefixed(out, 2, text_field(event, i), strlen(text_field(event, i)));
}

static bool take_printable(Reader *bytes, char *ret, size_t capacity)
{
    Reader text;
    if (!reader_prefixed(bytes, 2, &text) || !reader_to_string(text, ret, capacity))
        return false;
    for (uint8_t byte; reader_u8(&text, &byte);)
        if (!g_ascii_isprint(byte))
            return false;
    return true;
}

bool egress_event_decode(Reader bytes, EgressEvent *ret)
{
    EgressEvent event = { 0 };
    uint8_t kind;
    if (!reader_u8(&bytes, &kind) || kind >= EVENT_KIND_COUNT ||
        !reader_be32(&bytes, &event.address) || !reader_be16(&bytes, &event.port) ||
        !reader_number(&bytes, 6, &event.size) || !reader_number(&bytes, 4, &event.count))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(text_fields); i++)
        if (!take_printable(&bytes, (char *)&event + text_fields[i].offset,
                            text_fields[i].capacity))
            return false;
    if (bytes.left || event.count == 0)
        return false;
    event.kind = kind;
    *ret = event;
    return true;
}

static bool same_but_for_count(const EgressEvent *a, const EgressEvent *b)
{
    if (a->kind != b->kind || a->address != b->address || a->port != b->port || a->size != b->size)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(text_fields); i++)
        if (!g_str_equal(text_field(a, i), text_field(b, i)))
            return false;
    return true;
}

EgressEvent *egress_tally_find(const EgressTally *tally, const EgressEvent *event)
{
    for (size_t i = 0; i < egress_tally_size(tally); i++) {
        EgressEvent *entry = &g_array_index(tally->events, EgressEvent, i);
        if (same_but_for_count(entry, event))
            return entry;
    }
    return NULL;
}

/* Counts end up in JSON, whose integers are signed. */
static void add_count(uint64_t *sum, uint64_t count)
{
    *sum += MIN(count, INT64_MAX - *sum);
}

bool egress_tally_add(EgressTally *tally, const EgressEvent *event)
{
    EgressEvent *entry = egress_tally_find(tally, event);
    if (entry) {
        add_count(&entry->count, event->count);
        return true;
    }
    if (egress_tally_size(tally) == tally->capacity) {
        add_count(&tally->overflow, event->count);
        return false;
    }
    if (!tally->events)
        tally->events = g_array_new(false, false, sizeof(EgressEvent));
    g_array_append_vals(tally->events, event, 1);
    return true;
}

size_t egress_tally_size(const EgressTally *tally)
{
    return tally->events ? tally->events->len : 0;
}

const EgressEvent *egress_tally_at(const EgressTally *tally, size_t index)
{
    return &g_array_index(tally->events, EgressEvent, index);
}

void egress_tally_clear(EgressTally *tally)
{
    g_clear_pointer(&tally->events, g_array_unref);
    tally->overflow = 0;
}
