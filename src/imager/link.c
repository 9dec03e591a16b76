#include "imager/link.h"

#define PROGRESS_INTERVAL_MS 200

/* Takes `question`. */
static json_t *ask(json_t *question, GError **error)
{
    g_autoptr(Message) answer = message_new();
    return message_send(IMAGER_SOCKET, question, -1, error) &&
                   message_receive(IMAGER_SOCKET, answer, DEADLINE_NEVER, error)
               ? g_steal_pointer(&answer->json)
               : NULL;
}

bool link_progress(const char *layer, const char *status, uint64_t current, uint64_t total,
                   GError **error)
{
    static Deadline next;
    static const char *last_status;
    if (current != total && g_strcmp0(status, last_status) == 0 && deadline_left(next) > 0)
        return true;
    next = deadline_in(PROGRESS_INTERVAL_MS);
    last_status = status;
    return message_send(IMAGER_SOCKET,
                        json_pack("{s{ss* ss sI sI}}", "progress", "layer", layer, "status", status,
                                  "current", (json_int_t)current, "total", (json_int_t)total),
                        -1, error);
}

bool link_has_blob(const char *digest, bool *ret, GError **error)
{
    g_autoptr(json_t) answer = ask(json_pack("{ss}", "have", digest), error);
    *ret = json_get_bool(answer, "have");
    return answer != NULL;
}

bool link_add_bytes(const void *bytes, size_t size, GError **error)
{
    return message_send_bytes(IMAGER_SOCKET, reader_of(bytes, size), error);
}

char *link_end_blob(GError **error)
{
    g_autoptr(json_t) answer = ask(json_pack("{si}", "blob", 1), error);
    return g_strdup(json_get_string(answer, "digest"));
}

bool link_add_image(const char *config, json_t *layers, const char *name, GError **error)
{
    return message_send(
        IMAGER_SOCKET,
        json_pack("{s{ss so ss*}}", "image", "config", config, "layers", layers, "name", name), -1,
        error);
}

bool link_add_manifest(const json_t *manifest, const char *name, GError **error)
{
    const json_t *descriptors = json_object_get(manifest, "layers");
    json_t *layers = json_array();
    for (size_t i = 0; i < json_array_size(descriptors); i++)
        json_array_append(layers, json_object_get(json_array_get(descriptors, i), "digest"));
    return link_add_image(json_get_string(json_object_get(manifest, "config"), "digest"), layers,
                          name, error);
}
