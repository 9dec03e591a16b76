/* Sends the blobs that the registry lacks, and then the manifest. */
#include "image/oci.h"
#include "image/reference.h"
#include "imager/jobs.h"
#include "imager/registry.h"

#define BLOB_TYPE "application/octet-stream"

typedef struct {
    const char *digest;
    uint64_t size;
    bool is_layer;
} Upload;

static bool show(const Upload *upload, const char *status, uint64_t sent, GError **error)
{
    return !upload->is_layer || link_progress(upload->digest, status, sent, upload->size, error);
}

static bool show_sent(void *upload, uint64_t size, GError **error)
{
    return show(upload, "transferring", size, error);
}

static bool send_blob(Registry *registry, Upload *upload, int fd, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, FALSE, error);
    g_autofree char *start = registry_url(registry, "blobs", "uploads/");
    g_auto(WebAnswer) answer = { 0 };
    if (!file || !registry_call(registry, &(WebRequest){ "POST", start, .content_type = BLOB_TYPE },
                                &answer, error))
        return false;
    if (!answer.location)
        return fail(error, "registry.failed", "the registry did not say where to send a layer");
    g_autofree char *url = g_strconcat(answer.location, strchr(answer.location, '?') ? "&" : "?",
                                       "digest=", upload->digest, NULL);
    WebRequest put = { "PUT",
                       url,
                       .content_type = BLOB_TYPE,
                       .body = reader_of(g_mapped_file_get_contents(file),
                                         g_mapped_file_get_length(file)),
                       .sent = show_sent,
                       .context = upload };
    return registry_call(registry, &put, &answer, error) &&
           show(upload, "done", upload->size, error);
}

static bool offer_blob(Registry *registry, const json_t *descriptor, int fd, GError **error)
{
    Upload upload = { json_get_string(descriptor, "digest"),
                      (uint64_t)json_get_integer(descriptor, "size", 0), fd != IMAGER_FIRST_INPUT };
    g_autofree char *url = registry_url(registry, "blobs", upload.digest);
    g_auto(WebAnswer) answer = { 0 };
    /* Whatever else went wrong here, sending will say it better: an answer to HEAD has no body. */
    return registry_call(registry, &(WebRequest){ "HEAD", url }, &answer, NULL)
               ? show(&upload, "exists", 0, error)
               : send_blob(registry, &upload, fd, error);
}

json_t *job_push(const json_t *request, const char *credentials, GError **error)
{
    g_autoptr(Reference) image = reference_parse(json_get_string(request, "image"), error);
    g_autoptr(Registry) registry =
        image ? registry_open(image->registry, image->repository, "pull,push", credentials, error)
              : NULL;
    const json_t *manifest = json_object_get(request, "manifest");
    const json_t *layers = json_object_get(manifest, "layers");
    bool sent = registry != NULL;
    for (size_t i = 0; sent && i < json_array_size(layers); i++)
        sent =
            offer_blob(registry, json_array_get(layers, i), IMAGER_FIRST_INPUT + 1 + (int)i, error);
    if (!sent ||
        !offer_blob(registry, json_object_get(manifest, "config"), IMAGER_FIRST_INPUT, error))
        return NULL;

    g_autofree char *text = json_canonical(manifest);
    g_autofree char *url = registry_url(registry, "manifests", image->tag);
    WebRequest put = { "PUT", url, .content_type = OCI_TYPE_MANIFEST,
                       .body = reader_of(text, strlen(text)) };
    g_auto(WebAnswer) answer = { 0 };
    return registry_call(registry, &put, &answer, error) ? json_object() : NULL;
}
