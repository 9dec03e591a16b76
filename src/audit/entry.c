#include "audit/entry.h"

#include <inttypes.h>
#include <openssl/crypto.h>

#include "base/text.h"

/* Ample for the names, the punctuation and the fields that the log itself supplies. */
#define FRAME_SIZE 512
#define MAX_NUMBER_DIGITS 19
/* Well within what JSON parsers accept, so that any entry can be read back. */
#define MAX_DEPTH 64

typedef enum {
    SHAPE_NUMBER,
    SHAPE_STRING,
    SHAPE_OBJECT,
} Shape;

#define MEMBER(opening, shape)                                                                     \
    {                                                                                              \
        opening, sizeof(opening) - 1, shape                                                        \
    }

static const struct {
    const char *opening;
    size_t opening_size;
    Shape shape;
} members[ENTRY_FIELD_COUNT] = {
    [ENTRY_VERSION] = MEMBER("{\"v\":", SHAPE_NUMBER),
    [ENTRY_LOG] = MEMBER(",\"log\":", SHAPE_STRING),
    [ENTRY_KEY] = MEMBER(",\"key\":", SHAPE_STRING),
    [ENTRY_SEQUENCE] = MEMBER(",\"seq\":", SHAPE_NUMBER),
    [ENTRY_TIME] = MEMBER(",\"time\":", SHAPE_STRING),
    [ENTRY_ACTOR_KIND] = MEMBER(",\"actor_kind\":", SHAPE_STRING),
    [ENTRY_ACTOR] = MEMBER(",\"actor\":", SHAPE_STRING),
    [ENTRY_ACTION] = MEMBER(",\"action\":", SHAPE_STRING),
    [ENTRY_TARGET] = MEMBER(",\"target\":", SHAPE_STRING),
    [ENTRY_STATUS] = MEMBER(",\"status\":", SHAPE_STRING),
    [ENTRY_DETAIL] = MEMBER(",\"detail\":", SHAPE_OBJECT),
    [ENTRY_REFS] = MEMBER(",\"refs\":", SHAPE_OBJECT),
    [ENTRY_PREVIOUS] = MEMBER(",\"prev\":", SHAPE_STRING),
    [ENTRY_MAC] = MEMBER(",\"mac\":", SHAPE_STRING),
};

struct AuditDraft {
    GString *fields[ENTRY_FIELD_COUNT]; /* only those that an event supplies */
};

bool audit_number_parse(Reader digits, uint64_t *ret)
{
    if (digits.left == 0 || digits.left > MAX_NUMBER_DIGITS)
        return false;
    uint64_t value = 0;
    uint8_t digit;
    while (reader_u8(&digits, &digit)) {
        if (digit < '0' || digit > '9' || (digit == '0' && value == 0 && digits.left > 0))
            return false;
        value = value * 10 + (uint64_t)(digit - '0');
    }
    *ret = value;
    return true;
}

static bool is_printable_ascii(Reader text)
{
    /* Eight bytes at once: taking 0x20 from each sets a top bit only if one is a control. */
    const uint64_t ones = 0x0101010101010101;
    uint64_t word, faults = 0;
    while (reader_copy(&text, &word, sizeof word))
        faults |= word | (word - ones * ' ');
    uint8_t byte;
    while (reader_u8(&text, &byte))
        faults |= byte | (uint8_t)(byte - ' ');
    return (faults & ones * 0x80) == 0;
}

static bool ends_in_open_escape(Reader text)
{
    size_t backslashes = 0;
    while (backslashes < text.left && text.at[text.left - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

/* From just after the opening quote to just after the closing one. */
static bool skip_string(Reader *r)
{
    Reader part;
    do {
        if (!reader_until(r, '"', &part))
            return false;
    } while (ends_in_open_escape(part));
    return true;
}

static bool take_string(Reader *r, Reader *ret)
{
    if (!reader_literal(r, "\""))
        return false;
    Reader start = *r;
    return skip_string(r) && reader_take(&start, start.left - r->left - 1, ret);
}

/* Finds only where the object ends. The MAC vouches for what is inside. */
static bool take_object(Reader *r, Reader *ret)
{
    Reader start = *r;
    if (!reader_literal(r, "{"))
        return false;
    for (unsigned depth = 1; depth > 0;) {
        uint8_t byte;
        if (depth > MAX_DEPTH || !reader_u8(r, &byte) || (byte == '"' && !skip_string(r)))
            return false;
        depth += byte == '{' || byte == '[';
        depth -= byte == '}' || byte == ']';
    }
    return reader_take(&start, start.left - r->left, ret);
}

static bool take_member(Reader *r, EntryField field, Reader *ret)
{
    Reader opening;
    if (!reader_take(r, members[field].opening_size, &opening) ||
        memcmp(opening.at, members[field].opening, opening.left) != 0)
        return false;
    if (members[field].shape == SHAPE_STRING)
        return take_string(r, ret);
    if (members[field].shape == SHAPE_OBJECT)
        return take_object(r, ret);
    Reader ahead = *r;
    return reader_until(&ahead, ',', ret) && reader_skip(r, ret->left);
}

bool audit_entry_parse(Reader line, AuditEntry *ret)
{
    AuditEntry entry;
    if (line.left >= AUDIT_MAX_LINE_SIZE || !is_printable_ascii(line))
        return false;
    for (EntryField field = 0; field < ENTRY_FIELD_COUNT; field++)
        if (!take_member(&line, field, &entry.fields[field]))
            return false;
    if (!reader_equals(line, "}") || !reader_equals(entry.fields[ENTRY_VERSION], "1") ||
        !audit_number_parse(entry.fields[ENTRY_SEQUENCE], &entry.sequence) ||
        entry.fields[ENTRY_MAC].left != DIGEST_HEX_LENGTH)
        return false;
    *ret = entry;
    return true;
}

static void compute_mac(const Reader *fields, AuditKey *key, char ret[static DIGEST_HEX_LENGTH + 1])
{
    hmac_add_text(key->hmac, "kosa8 audit entry");
    for (EntryField field = 0; field < ENTRY_MAC; field++)
        hmac_add_field(key->hmac, fields[field]);
    hmac_finish_hex(key->hmac, ret);
}

bool audit_entry_is_authentic(const AuditEntry *entry, AuditKey *key)
{
    char mac[DIGEST_HEX_LENGTH + 1];
    compute_mac(entry->fields, key, mac);
    return CRYPTO_memcmp(mac, entry->fields[ENTRY_MAC].at, DIGEST_HEX_LENGTH) == 0 &&
           reader_equals(entry->fields[ENTRY_LOG], key->log_id) &&
           reader_equals(entry->fields[ENTRY_KEY], key->id);
}

json_t *audit_entry_value(const AuditEntry *entry, EntryField field)
{
    Reader spelled = entry->fields[field];
    const char *quote = members[field].shape == SHAPE_STRING ? "\"" : "";
    g_autofree char *text =
        g_strdup_printf("%s%.*s%s", quote, (int)spelled.left, spelled.at, quote);
    return json_loads(text, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
}

static int gather(const char *bytes, size_t size, void *text)
{
    g_string_append_len(text, bytes, (gssize)size);
    return 0;
}

/* Empty if the value cannot be spelled. */
static GString *spell(const json_t *value)
{
    GString *text = g_string_new(NULL);
    if (json_dump_callback(value, gather, text,
                           JSON_COMPACT | JSON_SORT_KEYS | JSON_ENSURE_ASCII | JSON_ENCODE_ANY))
        g_string_truncate(text, 0);
    return text;
}

/* Stray bytes in a name must not keep its action out of the log. */
static GString *spell_string(const char *text)
{
    if (!text)
        text = "";
    g_autofree char *escaped = g_utf8_validate(text, -1, NULL) ? NULL : text_escape(text, -1);
    g_autoptr(json_t) value = json_string(escaped ? escaped : text);
    GString *quoted = spell(value);
    return g_string_erase(g_string_truncate(quoted, quoted->len - 1), 0, 1);
}

static GString *spell_object(const json_t *value)
{
    return !value || json_is_null(value) ? g_string_new("{}") : spell(value);
}

static bool is_object(const GString *text)
{
    Reader r = reader_of(text->str, text->len), object;
    return take_object(&r, &object);
}

AuditDraft *audit_draft_new(const AuditEvent *event, GError **error)
{
    g_autoptr(AuditDraft) draft = g_new0(AuditDraft, 1);
    draft->fields[ENTRY_ACTOR_KIND] = spell_string(event->actor_kind);
    draft->fields[ENTRY_ACTOR] = spell_string(event->actor);
    draft->fields[ENTRY_ACTION] = spell_string(event->action);
    draft->fields[ENTRY_TARGET] = spell_string(event->target);
    draft->fields[ENTRY_STATUS] = spell_string(event->status);
    draft->fields[ENTRY_DETAIL] = spell_object(event->detail);
    draft->fields[ENTRY_REFS] = spell_object(event->refs);

    if (!is_object(draft->fields[ENTRY_DETAIL]) || !is_object(draft->fields[ENTRY_REFS]))
        return fail_null(error, "audit.invalid",
                         "the details of an audit entry must be a JSON object at most %d deep",
                         MAX_DEPTH);
    size_t size = FRAME_SIZE;
    for (EntryField field = ENTRY_ACTOR_KIND; field <= ENTRY_REFS; field++)
        size += draft->fields[field]->len;
    if (size > AUDIT_MAX_LINE_SIZE)
        return fail_null(error, "audit.too_large",
                         "the audit entry would take %zu bytes, and the limit is %d\n"
                         "Pass long input as a file or on standard input.",
                         size, AUDIT_MAX_LINE_SIZE);
    return g_steal_pointer(&draft);
}

void audit_draft_free(AuditDraft *draft)
{
    if (!draft)
        return;
    for (EntryField field = ENTRY_ACTOR_KIND; field <= ENTRY_REFS; field++)
        g_string_free(draft->fields[field], true);
    g_free(draft);
}

char *audit_time_format(int64_t microseconds)
{
    g_autofree char *second = text_format_time(microseconds);
    return g_strdup_printf("%.19s.%06dZ", second, (int)(microseconds % G_USEC_PER_SEC));
}

bool audit_time_parse(Reader text, int64_t *ret_microseconds)
{
    char copy[64];
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time =
        reader_to_string(text, copy, sizeof copy) ? g_date_time_new_from_iso8601(copy, utc) : NULL;
    if (time)
        *ret_microseconds =
            g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
    return time != NULL;
}

static Reader reader_of_text(const char *text)
{
    return reader_of(text, strlen(text));
}

void audit_draft_finish(const AuditDraft *draft, AuditKey *key, uint64_t sequence,
                        char mac[static DIGEST_HEX_LENGTH + 1], GString *lines)
{
    char number[AUDIT_NUMBER_CAPACITY], own_mac[DIGEST_HEX_LENGTH + 1];
    g_snprintf(number, sizeof number, "%" PRIu64, sequence);
    g_autofree char *now = audit_time_format(g_get_real_time());
    Reader fields[ENTRY_FIELD_COUNT] = {
        [ENTRY_VERSION] = reader_of_text("1"), [ENTRY_LOG] = reader_of_text(key->log_id),
        [ENTRY_KEY] = reader_of_text(key->id), [ENTRY_SEQUENCE] = reader_of_text(number),
        [ENTRY_TIME] = reader_of_text(now),    [ENTRY_PREVIOUS] = reader_of_text(mac),
    };
    for (EntryField field = ENTRY_ACTOR_KIND; field <= ENTRY_REFS; field++)
        fields[field] = reader_of(draft->fields[field]->str, draft->fields[field]->len);
    compute_mac(fields, key, own_mac);
    fields[ENTRY_MAC] = reader_of_text(own_mac);

    for (EntryField field = 0; field < ENTRY_FIELD_COUNT; field++) {
        const char *quote = members[field].shape == SHAPE_STRING ? "\"" : "";
        g_string_append(lines, members[field].opening);
        g_string_append(lines, quote);
        g_string_append_len(lines, (const char *)fields[field].at, (gssize)fields[field].left);
        g_string_append(lines, quote);
    }
    g_string_append(lines, "}\n");
    memcpy(mac, own_mac, sizeof own_mac);
}
