/* Pull, push, login, load, save and import. */
#include "docker/build/config.h"
#include "docker/endpoints.h"
#include "docker/image/reference.h"
#include "docker/values.h"
#include "http/api.h"

json_t *reference_logins(const Call *call, const char *header)
{
    const char *value = http_header(call->head, header);
    g_autofree char *padded =
        value ? g_strconcat(value, &"==="[(strlen(value) + 3) % 4], NULL) : NULL;
    if (!padded || strlen(padded) < 4)
        return NULL;
    gsize size;
    g_base64_decode_inplace(g_strdelimit(g_strdelimit(padded, "-", '+'), "_", '/'), &size);
    return json_parse(padded, size, NULL);
}

/* An AuthConfig as the native API's header has it, or NULL. */
static char *credentials_of(const json_t *login)
{
    if (text_or(login, "registrytoken", NULL))
        return g_strconcat("Bearer ", json_get_string(login, "registrytoken"), NULL);
    if (text_or(login, "identitytoken", NULL))
        return g_strconcat("Identity ", json_get_string(login, "identitytoken"), NULL);
    if (!text_or(login, "username", NULL))
        return text_or(login, "auth", NULL)
                   ? g_strconcat("Basic ", json_get_string(login, "auth"), NULL)
                   : NULL;
    g_autofree char *pair =
        g_strconcat(json_get_string(login, "username"), ":", text_or(login, "password", ""), NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
    return g_strconcat("Basic ", encoded, NULL);
}

typedef struct {
    Call *call;
    bool pushing;
    GString *text;
    json_t *result;
} Transfer;

static json_t *progress_message(const json_t *step, bool pushing)
{
    static const char *const words[][3] = {
        { "exists", "Already exists", "Layer already exists" },
        { "transferring", "Downloading", "Pushing" },
        { "done", "Pull complete", "Pushed" },
        { "flattening", "Extracting", "Preparing" },
    };
    const char *status = text_or(step, "status", ""), *layer = text_or(step, "layer", "");
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        status = g_str_equal(status, words[i][0]) ? words[i][1 + pushing] : status;
    layer = strchr(layer, ':') ? strchr(layer, ':') + 1 : layer;
    return json_pack("{ss ss% s{sO* sO*}}", "status", status, "id", layer,
                     strnlen(layer, SHORT_ID_LENGTH), "progressDetail", "current",
                     json_object_get(step, "current"), "total", json_object_get(step, "total"));
}

static bool take_progress(void *context, const void *bytes, size_t size, GError **error)
{
    Transfer *transfer = context;
    g_string_append_len(transfer->text, bytes, (gssize)size);
    Reader rest = reader_of(transfer->text->str, transfer->text->len), line;
    while (reader_until(&rest, '\n', &line)) {
        g_autoptr(json_t) step = json_parse(line.at, line.left, error);
        if (!step || (json_object_get(step, "error") && !api_error_from_json(step, error)))
            return false;
        if (json_object_get(step, "result") && !transfer->result)
            transfer->result = json_incref(json_object_get(step, "result"));
        else if (!call_report(transfer->call, progress_message(step, transfer->pushing), error))
            return false;
    }
    g_string_erase(transfer->text, 0, (gssize)(transfer->text->len - rest.left));
    return true;
}

static json_t *transfer(Call *call, bool pushing, const char *reference, const json_t *login,
                        GError **error)
{
    g_autofree char *credentials = credentials_of(login);
    ApiClient api = call->api;
    api.registry_auth = credentials;
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(json_t) args = json_pack("{ss sb}", "image", reference, "progress", true);
    Transfer progress = { call, pushing, text };
    bool whole = api_fetch_stream(&api, "POST", pushing ? "/v1/images/push" : "/v1/images/pull",
                                  args, take_progress, &progress, error);
    if (whole && !progress.result)
        fail(error, "daemon.lost", "the transfer ended without a result");
    if (!whole)
        g_clear_pointer(&progress.result, json_decref);
    return progress.result;
}

static bool report_status(Call *call, json_t *text, GError **error)
{
    return call_report(call, json_pack("{so}", "status", text), error);
}

json_t *reference_pull(Call *call, const char *reference, const json_t *login, GError **error)
{
    g_autoptr(json_t) image = transfer(call, false, reference, login, error);
    const char *outcome =
        json_get_bool(image, "up_to_date") ? "Image is up to date" : "Downloaded newer image";
    return image &&
                   report_status(call, json_sprintf("Digest: %s", text_or(image, "manifest", "")),
                                 error) &&
                   report_status(call, json_sprintf("Status: %s for %s", outcome, reference), error)
               ? g_steal_pointer(&image)
               : NULL;
}

static bool import(Call *call, GError **error)
{
    if (g_strcmp0(call_text(call, "fromSrc"), "-") != 0)
        return fail_unsupported("an import from a URL", "Download it, and import the file.", error);
    g_autoptr(json_t) config = json_object();
    if (!config_apply_changes(config, json_object_get(call->query, "changes"), error))
        return false;
    g_autoptr(json_t) root =
        api_send_stream(&call->api, "POST", "/v1/images/import", call_read_body, call, error);
    const char *repository = call_text(call, "repo");
    g_autofree char *tag = repository ? reference_join(repository, call_text(call, "tag")) : NULL;
    g_autoptr(json_t) image =
        root ? call_native(call, "POST", IMAGE "/derive", json_get_string(root, "digest"),
                           json_pack("{sO ss* ss*}", "config", config, "tag", tag, "comment",
                                     call_text(call, "message")),
                           error)
             : NULL;
    return image && report_status(call, json_incref(json_object_get(image, "digest")), error);
}

bool docker_image_create(Call *call, GError **error)
{
    const char *name = call_text(call, "fromImage");
    if (!reference_check_platform(call_text(call, "platform"), error))
        return false;
    if (!name)
        return import(call, error);
    g_autofree char *reference =
        strchr(name, '@') ? g_strdup(name) : reference_join(name, call_text(call, "tag"));
    g_autoptr(json_t) login = reference_logins(call, "X-Registry-Auth");
    g_autoptr(json_t) image = reference_pull(call, reference, login, error);
    return image != NULL;
}

bool docker_image_push(Call *call, GError **error)
{
    g_autofree char *reference = reference_join(call->name, call_text(call, "tag"));
    if (!call_text(call, "tag") && !g_str_equal(reference, call->name))
        return fail_unsupported("a push of all tags", "Push each tag by its name.", error);
    g_autoptr(json_t) login = reference_logins(call, "X-Registry-Auth");
    g_autoptr(json_t) pushed = transfer(call, true, reference, login, error);
    const char *tag = strrchr(reference, ':') ? strrchr(reference, ':') + 1 : "",
               *digest = text_or(pushed, "manifest", "");
    json_int_t size = json_get_integer(pushed, "size", 0);
    return pushed &&
           report_status(call, json_sprintf("%s: digest: %s size: %lld", tag, digest, size),
                         error) &&
           call_report(
               call, json_pack("{s{ss ss sI}}", "aux", "Tag", tag, "Digest", digest, "Size", size),
               error);
}

bool docker_login(Call *call, GError **error)
{
    const char *address = text_or(call->body, "serveraddress", "docker.io");
    address = strstr(address, "://") ? strstr(address, "://") + strlen("://") : address;
    g_autofree char *credentials = credentials_of(call->body);
    Call logged_in = *call;
    logged_in.api.registry_auth = credentials;
    g_autoptr(json_t) result =
        call_native(&logged_in, "POST", "/v1/images/login", NULL,
                    json_pack("{ss%}", "registry", address, strcspn(address, "/")), error);
    return result &&
           call_answer(call, 200,
                       json_pack("{ss ss}", "Status", "Login Succeeded", "IdentityToken", ""),
                       error);
}

bool docker_image_load(Call *call, GError **error)
{
    g_autoptr(json_t) loaded =
        api_send_stream(&call->api, "POST", "/v1/images/load", call_read_body, call, error);
    const json_t *images = json_object_get(loaded, "images");
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *image = json_array_get(images, i);
        const char *name = json_get_string(image, "name");
        json_t *line = json_sprintf("Loaded image%s: %s\n", name ? "" : " ID",
                                    name ? name : text_or(image, "digest", ""));
        if (!call_report(call, json_pack("{so}", "stream", line), error))
            return false;
    }
    return loaded && call_stream(call, "application/json", error);
}

static bool write_archive(void *call, const void *bytes, size_t size, GError **error)
{
    return call_stream(call, "application/x-tar", error) && call_write(call, bytes, size, error);
}

bool docker_image_save(Call *call, GError **error)
{
    g_autoptr(json_t) given =
        call->name ? json_pack("[s]", call->name) : json_incref(array_in(call->query, "names"));
    g_autoptr(json_t) args = json_pack("{s[]}", "images");
    for (size_t i = 0; i < json_array_size(given); i++) {
        g_autofree char *reference =
            reference_complete(json_string_value(json_array_get(given, i)));
        json_array_append_new(array_in(args, "images"), json_string(reference));
    }
    return api_fetch_stream(&call->api, "POST", "/v1/images/save", args, write_archive, call,
                            error);
}
