/* The entry parser must agree with a real JSON parser on where each field is. */
#include "audit/entry.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_field(const json_t *whole, const char *name, Reader field, const char *quote)
{
    g_autofree char *text = g_strdup_printf("%s%.*s%s", quote, (int)field.left, field.at, quote);
    g_autoptr(json_t) value = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!json_equal(value, json_object_get(whole, name)))
        g_error("the parsers disagree on %s", name);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static AuditKey key;
    if (!key.hmac)
        key.hmac = hmac_new((const uint8_t[32]){ 0 }, 32);

    AuditEntry entry;
    if (!audit_entry_parse(reader_of(bytes, size), &entry))
        return 0;
    if (audit_entry_is_authentic(&entry, &key))
        g_error("an entry was forged");
    for (size_t i = 0; i < size; i++)
        if (bytes[i] < ' ' || bytes[i] > 0x7f)
            g_error("byte %zu is not printable", i);

    g_autoptr(json_t) whole = json_loadb((const char *)bytes, size, JSON_ALLOW_NUL, NULL);
    if (whole) {
        check_field(whole, "action", entry.fields[ENTRY_ACTION], "\"");
        check_field(whole, "target", entry.fields[ENTRY_TARGET], "\"");
        check_field(whole, "detail", entry.fields[ENTRY_DETAIL], "");
        check_field(whole, "refs", entry.fields[ENTRY_REFS], "");
    }
    return 0;
}
