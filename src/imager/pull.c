/* Fetches the manifest and blobs of an image or a snapshot, each checked against its digest. */
#include "crypto/digest.h"
#include "image/artifact.h"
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

typedef enum {
    DOCUMENT_MANIFEST,
    DOCUMENT_CONFIG
} Document;

/* `name` is a tag or a digest. `ret_digest` may be NULL. */
static json_t *fetch_document(Registry *registry, Document kind, const char *name,
                              char **ret_digest, GError **error)
{
    bool is_manifest = kind == DOCUMENT_MANIFEST;
    g_autofree char *url = registry_url(registry, is_manifest ? "manifests" : "blobs", name);
    WebRequest get = { "GET", url, .accept = is_manifest ? MANIFEST_TYPES : NULL };
    g_auto(WebAnswer) answer = { 0 };
    if (!registry_call(registry, &get, &answer, error))
        return NULL;
    g_autofree char *hex = digest_hex_of(answer.body->data, answer.body->len);
    g_autofree char *digest = g_strconcat(OCI_DIGEST_PREFIX, hex, NULL);
    if (oci_digest_hex(name) && !check_digest(name, digest, error))
        return NULL;
    if (ret_digest)
        *ret_digest = g_steal_pointer(&digest);
    return oci_parse(is_manifest ? "manifest" : "config",
                     reader_of(answer.body->data, answer.body->len), error);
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

/* A snapshot's part is always fetched: its manifest must not find out which layers we hold. */
typedef enum {
    BLOB_CONFIG,
    BLOB_LAYER,
    BLOB_PART
} Blob;

static bool fetch_blob(Registry *registry, const json_t *descriptor, Blob kind, GError **error)
{
    const char *digest = json_get_string(descriptor, "digest");
    g_autofree char *url = registry_url(registry, "blobs", digest);
    Download download = { { "GET", url, .receive = receive, .context = &download },
                          digest,
                          (uint64_t)json_get_integer(descriptor, "size", 0),
                          kind != BLOB_CONFIG };
    bool have = false;
    if (kind != BLOB_PART && !link_has_blob(digest, &have, error))
        return false;
    if (have)
        return show(&download, "exists", error);
    g_auto(WebAnswer) answer = { 0 };
    g_autofree char *found =
        registry_call(registry, &download.request, &answer, error) ? link_end_blob(error) : NULL;
    return found && check_digest(digest, found, error) && show(&download, "done", error);
}

static Registry *open_for(const Reference *image, const char *credentials, GError **error)
{
    return image ? registry_open(image->registry, image->repository, "pull", credentials, error)
                 : NULL;
}

json_t *job_pull(const json_t *request, const char *credentials, GError **error)
{
    g_autoptr(Reference) image = reference_parse(json_get_string(request, "image"), error);
    g_autoptr(Registry) registry = open_for(image, credentials, error);
    if (!registry)
        return NULL;
    g_autofree char *digest = NULL;
    g_autoptr(json_t) manifest = fetch_document(
        registry, DOCUMENT_MANIFEST, image->digest ? image->digest : image->tag, &digest, error);
    for (int depth = 0; depth < INDEX_DEPTH_MAX && oci_is_index(manifest); depth++) {
        g_autoptr(json_t) index = g_steal_pointer(&manifest);
        const json_t *chosen = oci_choose(index, error);
        if (chosen)
            manifest = fetch_document(registry, DOCUMENT_MANIFEST,
                                      json_get_string(chosen, "digest"), NULL, error);
    }
    if (!manifest || !oci_check_manifest(manifest, error) ||
        !fetch_blob(registry, json_object_get(manifest, "config"), BLOB_CONFIG, error))
        return NULL;
    const json_t *layers = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (!fetch_blob(registry, json_array_get(layers, i), BLOB_LAYER, error))
            return NULL;
    return link_add_manifest(manifest, NULL, error) ? json_pack("{ss}", "manifest", digest) : NULL;
}

/* Only the members that the daemon reads, so that the answer fits a message. */
static json_t *describe_snapshot(const char *digest, const json_t *config, const json_t *layers)
{
    json_t *parts = json_array();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        json_array_append_new(parts,
                              oci_descriptor(ARTIFACT_TYPE_PART,
                                             oci_digest_hex(json_get_string(layer, "digest")),
                                             (uint64_t)json_get_integer(layer, "size", 0)));
    }
    return json_pack(
        "{ss so so}", "manifest", digest, "parts", parts, "config",
        artifact_config(json_get_string(config, "salt"), json_get_string(config, "check")));
}

json_t *job_find_snapshot(const json_t *request, const char *credentials, GError **error)
{
    g_autoptr(Reference) image = reference_parse(json_get_string(request, "image"), error);
    g_autoptr(Registry) registry = open_for(image, credentials, error);
    if (!registry)
        return NULL;
    g_autofree char *digest = NULL;
    g_autoptr(json_t) manifest = fetch_document(
        registry, DOCUMENT_MANIFEST, image->digest ? image->digest : image->tag, &digest, error);
    if (!manifest || !artifact_check_manifest(manifest, error))
        return NULL;
    const char *name = json_get_string(json_object_get(manifest, "config"), "digest");
    g_autoptr(json_t) config = fetch_document(registry, DOCUMENT_CONFIG, name, NULL, error);
    const json_t *layers = json_object_get(manifest, "layers");
    return config && artifact_check_config(config, error) && artifact_check_parts(layers, error)
               ? describe_snapshot(digest, config, layers)
               : NULL;
}

json_t *job_pull_part(const json_t *request, const char *credentials, GError **error)
{
    g_autoptr(Reference) image = reference_parse(json_get_string(request, "image"), error);
    g_autoptr(Registry) registry = open_for(image, credentials, error);
    return registry && fetch_blob(registry, json_object_get(request, "part"), BLOB_PART, error)
               ? json_object()
               : NULL;
}
