#include "cli/image/transfer.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/image/credentials.h"
#include "cli/print.h"
#include "cli/report.h"
#include "http/api.h"
#include "image/oci.h"
#include "image/reference.h"

#define ERASE_LINE "\r\033[K"

typedef struct {
    GString *unread;
    json_t *result;
    bool quiet, line_is_open;
} Watch;

static void close_line(Watch *watch)
{
    if (watch->line_is_open)
        fputs(ERASE_LINE, stderr);
    watch->line_is_open = false;
}

static void show_progress(Watch *watch, const json_t *line)
{
    const char *layer = oci_digest_hex(json_get_string(line, "layer"));
    const char *status = json_get_string(line, "status");
    g_autofree char *current = text_format_size((uint64_t)json_get_integer(line, "current", 0));
    g_autofree char *total = text_format_size((uint64_t)json_get_integer(line, "total", 0));
    close_line(watch);
    if (!layer)
        print_notice("making the image's file system");
    else if (g_strcmp0(status, "transferring") != 0)
        print_notice("layer %.12s: %s, %s", layer, total,
                     g_strcmp0(status, "exists") == 0 ? "there already" : "done");
    else if (isatty(STDERR_FILENO))
        watch->line_is_open =
            fprintf(stderr, "kosa8: layer %.12s: %s of %s", layer, current, total) > 0;
}

static bool take_lines(void *context, const void *bytes, size_t size, GError **error)
{
    Watch *watch = context;
    g_string_append_len(watch->unread, bytes, (gssize)size);
    Reader rest = reader_of(watch->unread->str, watch->unread->len), text;
    while (reader_until(&rest, '\n', &text)) {
        g_autoptr(json_t) line = json_parse(text.at, text.left, error);
        if (!line || (json_object_get(line, "error") && !api_error_from_json(line, error)))
            return false;
        if (json_object_get(line, "result") && !watch->result)
            watch->result = json_incref(json_object_get(line, "result"));
        else if (!watch->quiet)
            show_progress(watch, line);
    }
    g_string_erase(watch->unread, 0, (gssize)(watch->unread->len - rest.left));
    return true;
}

static json_t *transfer(const char *path, const char *image, const char *platform, Secret *key,
                        bool quiet, GError **error)
{
    g_autoptr(Reference) reference = reference_parse(image, error);
    g_autoptr(Secret) credentials = NULL;
    g_autoptr(json_t) args = json_pack("{ss sb}", "image", image, "progress", true);
    if (!reference || !args_set_text(args, "platform", platform, error) ||
        !credentials_find(reference->registry, &credentials, error))
        return NULL;
    ApiClient client;
    if (!client_prepare(&client, "POST", path, args, error))
        return NULL;
    client.registry_auth = credentials ? secret_bytes(credentials) : NULL;
    client.snapshot_key = key ? secret_bytes(key) : NULL;

    g_autoptr(GString) unread = g_string_new(NULL);
    Watch watch = { unread, .quiet = quiet };
    bool whole = api_fetch_stream(&client, "POST", path, args, take_lines, &watch, error);
    close_line(&watch);
    g_autoptr(json_t) result = watch.result;
    if (whole && !result)
        fail(error, "daemon.lost", "the daemon did not finish its answer");
    return whole ? g_steal_pointer(&result) : NULL;
}

json_t *transfer_image(const char *verb, const char *image, const char *platform, bool quiet,
                       GError **error)
{
    g_autofree char *path = client_path("/v1/images/%s", verb);
    return transfer(path, image, platform, NULL, quiet, error);
}

json_t *transfer_snapshot(const char *path, const char *image, Secret *key, bool quiet,
                          GError **error)
{
    return transfer(path, image, NULL, key, quiet, error);
}
