#include "cli/census.h"

#include "base/text.h"
#include "cli/session.h"

GBytes *census_take(const char *sandbox, GError **error)
{
    g_autoptr(Session) session = session_open(sandbox, "/files/census", NULL, error);
    if (!session)
        return NULL;
    g_autoptr(GByteArray) listing = g_byte_array_new();
    uint8_t chunk[65536];
    ssize_t size;
    while ((size = session_read(session, chunk, sizeof chunk, error)) > 0) {
        if (listing->len + (size_t)size > CENSUS_MAX_SIZE)
            return fail_null(error, "census.too_large", "the guest's list of files is over %d MiB",
                             CENSUS_MAX_SIZE >> 20);
        g_byte_array_append(listing, chunk, (unsigned)size);
    }
    if (size < 0 || !session_succeed(session, error))
        return NULL;
    return g_byte_array_free_to_bytes(g_steal_pointer(&listing));
}

typedef struct {
    uint8_t kind;
    int64_t size;
    Reader stamp;
    const char *path; /* in the listing, which ends it with a NUL */
} Entry;

static bool take_entry(Reader *listing, Entry *ret)
{
    Reader record, size;
    char size_text[24];
    if (!reader_until(listing, '\0', &record) || !reader_u8(&record, &ret->kind) ||
        !reader_literal(&record, " ") || !reader_until(&record, ' ', &size) ||
        !reader_until(&record, ' ', &ret->stamp) ||
        !reader_to_string(size, size_text, sizeof size_text))
        return false;
    ret->path = (const char *)record.at;
    return g_ascii_string_to_signed(size_text, 10, 0, INT64_MAX, &ret->size, NULL);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const Entry *)a)->path, ((const Entry *)b)->path);
}

static GArray *read_sorted(GBytes *bytes, GError **error)
{
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(Entry));
    Reader listing = reader_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    while (listing.left) {
        Entry entry;
        if (!take_entry(&listing, &entry))
            return fail_null(error, "census.damaged", "the guest's list of files is malformed");
        g_array_append_val(entries, entry);
    }
    g_array_sort(entries, compare_paths);
    return g_steal_pointer(&entries);
}

static bool is_unchanged(const Entry *a, const Entry *b)
{
    return a->kind == b->kind && a->size == b->size && a->stamp.left == b->stamp.left &&
           memcmp(a->stamp.at, b->stamp.at, a->stamp.left) == 0;
}

static const char *type_of(const Entry *entry)
{
    if (entry->kind == 'f')
        return "file";
    if (entry->kind == 'd')
        return "folder";
    return entry->kind == 'l' ? "link" : "special";
}

static void add_change(json_t *files, json_int_t *omitted, const char *change, const Entry *entry)
{
    if (json_array_size(files) == CENSUS_MAX_CHANGES) {
        ++*omitted;
        return;
    }
    g_autofree char *path = text_escape(entry->path, -1);
    json_array_append_new(files, json_pack("{ss ss ss sI}", "path", path, "change", change, "type",
                                           type_of(entry), "size", (json_int_t)entry->size));
}

json_t *census_compare(GBytes *before, GBytes *after, GError **error)
{
    g_autoptr(GArray) olds = read_sorted(before, error);
    g_autoptr(GArray) news = olds ? read_sorted(after, error) : NULL;
    if (!news)
        return NULL;
    json_t *files = json_array();
    json_int_t omitted = 0;
    unsigned next = 0;
    for (unsigned i = 0; i < olds->len; i++) {
        const Entry *old = &g_array_index(olds, Entry, i);
        while (next < news->len && compare_paths(&g_array_index(news, Entry, next), old) < 0)
            add_change(files, &omitted, "added", &g_array_index(news, Entry, next++));
        if (next == news->len || compare_paths(&g_array_index(news, Entry, next), old) > 0)
            add_change(files, &omitted, "deleted", old);
        else if (!is_unchanged(old, &g_array_index(news, Entry, next++)))
            add_change(files, &omitted, "modified", &g_array_index(news, Entry, next - 1));
    }
    while (next < news->len)
        add_change(files, &omitted, "added", &g_array_index(news, Entry, next++));
    return json_pack("{so sI}", "files", files, "omitted", omitted);
}
