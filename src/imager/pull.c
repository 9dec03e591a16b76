/* Fetches an image's manifest, config and layers, each checked against the digest that names it. */
#include "crypto/digest.h"
#include "image/oci.h"
#include "image/reference.h"
#include "imager/jobs.h"
#include "imager/registry.h"

#define INDEX_DEPTH_MAX 4
#define MANIFEST_TYPES                                                                             \
    OCI_TYPE_INDEX ", " OCI_TYPE_MANIFEST                                                          \
                   ", application/vnd.docker.distribution.manifest.list.v2+json"                   \
                   ", application/vnd.docker.distribution.manifest.v2+json"

static bool check_digest(const char *wanted, const char *found, GError **error)
{
    return g_str_equal(wanted, found) ||
           fail(error, "image.damaged",
                "what the registry sent for %s does not match that digest\nTry again, or tell "
                "whoever runs the registry.",
                wanted);
}

/* `name` is a tag or a digest. `ret_digest` may be NULL. */
static json_t *fetch_manifest(Registry *registry, const char *name, char **ret_digest,
                              GError **error)
{
    g_autofree char *url = registry_url(registry, "manifests", name);
    g_auto(WebAnswer) answer = { 0 };
    if (!registry_call(registry, &(WebRequest){ "GET", url, .accept = MANIFEST_TYPES }, &answer,
                       error))
        return NULL;
    g_autofree char *hex = digest_hex_of(answer.body->data, answer.body->len);
    g_autofree char *digest = g_strconcat(OCI_DIGEST_PREFIX, hex, NULL);
    if (oci_digest_hex(name) && !check_digest(name, digest, error))
        return NULL;
    if (ret_digest)
        *ret_digest = g_steal_pointer(&digest);
    return oci_parse("manifest", reader_of(answer.body->data, answer.body->len), error);
}

typedef struct {
    WebRequest request;
    const char *digest;
    uint64_t size;
    bool is_layer;
} Download;

static bool show(const Download *download, const char *status, GError **error)
{
    return !download->is_layer ||
           link_progress(download->digest, status, download->request.from, download->size, error);
}

static bool receive(void *context, Reader bytes, GError **error)
{
    Download *download = context;
    if (bytes.left > download->size - download->request.from)
        return fail(error, "image.damaged", "the registry sent more for %s than its manifest says",
                    download->digest);
    download->request.from += bytes.left;
    return link_add_bytes(bytes.at, bytes.left, error) && show(download, "transferring", error);
}

static bool fetch_blob(Registry *registry, const json_t *descriptor, bool is_layer, GError **error)
{
    const char *digest = json_get_string(descriptor, "digest");
    g_autofree char *url = registry_url(registry, "blobs", digest);
    Download download = { { "GET", url, .receive = receive, .context = &download },
                          digest,
                          (uint64_t)json_get_integer(descriptor, "size", 0),
                          is_layer };
    bool have;
    if (!link_has_blob(digest, &have, error))
        return false;
    if (have)
        return show(&download, "exists", error);
    g_auto(WebAnswer) answer = { 0 };
    g_autofree char *found =
        registry_call(registry, &download.request, &answer, error) ? link_end_blob(error) : NULL;
    return found && check_digest(digest, found, error) && show(&download, "done", error);
}

json_t *job_pull(const json_t *request, const char *credentials, GError **error)
{
    g_autoptr(Reference) image = reference_parse(json_get_string(request, "image"), error);
    g_autoptr(Registry) registry =
        image ? registry_open(image->registry, image->repository, "pull", credentials, error)
              : NULL;
    if (!registry)
        return NULL;
    g_autofree char *digest = NULL;
    g_autoptr(json_t) manifest =
        fetch_manifest(registry, image->digest ? image->digest : image->tag, &digest, error);
    for (int depth = 0; depth < INDEX_DEPTH_MAX && oci_is_index(manifest); depth++) {
        g_autoptr(json_t) index = g_steal_pointer(&manifest);
        const json_t *chosen = oci_choose(index, error);
        if (chosen)
            manifest = fetch_manifest(registry, json_get_string(chosen, "digest"), NULL, error);
    }
    if (!manifest || !oci_check_manifest(manifest, error) ||
        !fetch_blob(registry, json_object_get(manifest, "config"), false, error))
        return NULL;
    const json_t *layers = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (!fetch_blob(registry, json_array_get(layers, i), true, error))
            return NULL;
    return link_add_manifest(manifest, NULL, error) ? json_pack("{ss}", "manifest", digest) : NULL;
}
