#include "audit/keeper/cursor.h"

#include <inttypes.h>

#include "base/file.h"

#define MAX_FILE_SIZE 1024

static char *path_of(const AuditView *view, const json_t *sink)
{
    return g_strdup_printf("%s/sink-%s.cursor", view->folder, json_get_string(sink, "name"));
}

static json_t *render(const AuditView *view, const json_t *sink, const Cursor *cursor)
{
    const AuditPosition *at = &cursor->position;
    g_autofree char *numbers =
        g_strdup_printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, at->sequence, at->first,
                        at->offset, cursor->checkpointed);
    char mac[DIGEST_HEX_LENGTH + 1];
    audit_key_mac(view->key, "kosa8 audit cursor",
                  (const char *[]){ json_get_string(sink, "url"), numbers, at->mac, NULL }, mac);
    return json_pack("{si sI ss sI sI sI ss}", "v", 1, "seq", (json_int_t)at->sequence, "entry",
                     at->mac, "first", (json_int_t)at->first, "size", (json_int_t)at->offset,
                     "checkpointed", (json_int_t)cursor->checkpointed, "mac", mac);
}

Cursor cursor_load(const AuditView *view, const json_t *sink)
{
    const Cursor start = { .position = view->anchor.position };
    g_autofree char *path = path_of(view, sink);
    size_t size = 0;
    g_autofree char *text = file_read(path, MAX_FILE_SIZE, &size, NULL);
    g_autoptr(json_t) stored = text ? json_parse(text, size, NULL) : NULL;
    const char *entry = json_get_string(stored, "entry");
    if (!digest_is_hex(entry))
        return start;

    Cursor cursor = { .position = { .sequence = (uint64_t)json_get_integer(stored, "seq", 0),
                                    .offset = (uint64_t)json_get_integer(stored, "size", 0),
                                    .first = (uint64_t)json_get_integer(stored, "first", 0) },
                      .checkpointed = (uint64_t)json_get_integer(stored, "checkpointed", 0) };
    g_strlcpy(cursor.position.mac, entry, sizeof cursor.position.mac);
    g_autoptr(json_t) expected = render(view, sink, &cursor);
    return json_equal(stored, expected) && audit_view_holds(view, &cursor.position) ? cursor
                                                                                    : start;
}

bool cursor_store(const AuditView *view, const json_t *sink, const Cursor *cursor, GError **error)
{
    g_autofree char *path = path_of(view, sink);
    g_autoptr(json_t) object = render(view, sink, cursor);
    g_autofree char *text = json_canonical(object);
    return file_replace(path, text, strlen(text), error);
}
