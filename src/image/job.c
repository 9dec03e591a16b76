#include "image/job.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/child.h"
#include "base/paths.h"
#include "image/message.h"
#include "image/oci.h"

#define JOBS_MAX 32
#define BLOBS_MAX 16384
#define IMAGES_MAX 1024
#define SILENCE_MAX_MS 3600000
#define TEXT_MAX 600

struct Job {
    const Work *work;
    Child *child;
    int socket, complaints;
    Message *message;
    Reader unread; /* of the blob that is arriving */
    GTree *blobs;  /* by digest */
    json_t *images;
};

static int running_jobs;

static int compare_digests(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

static bool launch(Job *job, const JobOptions *options, GError **error)
{
    int ends[2];
    job->complaints = child_capture_new();
    if (job->complaints < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot start kosa8-image");
    job->socket = ends[0];
    auto_fd theirs = ends[1];

    g_autoptr(GArray) opened = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(opened, (GDestroyNotify)fd_close);
    for (unsigned i = 0; options->inputs && i < options->inputs->len; i++) {
        int fd = layer_open(chain_layer(options->inputs, i), error);
        if (fd < 0)
            return false;
        g_array_append_val(opened, fd);
    }
    int standard[] = { theirs, options->output ? *options->output : -1, job->complaints };
    g_autoptr(GArray) fds = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_append_vals(fds, standard, G_N_ELEMENTS(standard));
    g_array_append_vals(fds, opened->data, opened->len);
    if (options->fds)
        g_array_append_vals(fds, options->fds->data, options->fds->len);

    g_autofree char *program = paths_program("kosa8-image");
    ChildOptions child = { .argv = (const char *[]){ program, NULL },
                           .environment = (const char *const *)environ,
                           .fds = (const int *)(void *)fds->data,
                           .fd_count = fds->len };
    job->child = child_start(&child, error);
    return job->child != NULL;
}

Job *job_start(const Work *work, const JobOptions *options, GError **error)
{
    g_autoptr(json_t) request = options->request;
    g_autoptr(Job) job = g_new(Job, 1);
    *job =
        (Job){ .work = work,
               .socket = -1,
               .complaints = -1,
               .message = message_new(),
               .blobs = g_tree_new_full(compare_digests, NULL, NULL, (GDestroyNotify)layer_unref),
               .images = json_array() };
    if (g_atomic_int_add(&running_jobs, 1) >= JOBS_MAX)
        return fail_null(error, "image.busy",
                         "%d images are being moved or unpacked already\nTry again shortly.",
                         JOBS_MAX);
    const char *credentials = options->credentials ? options->credentials : "";
    return launch(job, options, error) &&
                   message_send(job->socket, json_incref(request), -1, error) &&
                   message_send_bytes(job->socket, reader_of(credentials, strlen(credentials)),
                                      error)
               ? g_steal_pointer(&job)
               : NULL;
}

void job_free(Job *job)
{
    if (!job)
        return;
    child_free(job->child);
    fd_close(&job->socket);
    fd_close(&job->complaints);
    message_free(job->message);
    g_tree_unref(job->blobs);
    json_decref(job->images);
    g_free(job);
    g_atomic_int_add(&running_jobs, -1);
}

static bool receive(Job *job, GError **error)
{
    if (!message_receive(job->socket, job->message, deadline_in(SILENCE_MAX_MS), error)) {
        g_autofree char *words = child_capture_text(job->complaints);
        g_autofree char *escaped = g_strescape(words, NULL);
        g_message("kosa8-image was lost: %.*s", TEXT_MAX, escaped);
        return false;
    }
    job->unread = job->message->json ? (Reader){ 0 } : job->message->bytes;
    return true;
}

/* A code of its own choosing could pass for the gate's, and would be remembered for good. */
static bool pass_on_error(const json_t *failure, GError **error)
{
    static const char *const codes[] = {
        "image.damaged",
        "image.incompatible",
        "image.too_large",
        "image.not_found",
        "registry.denied",
        "registry.failed",
        "registry.busy",
        "share.incompatible",
        "share.conflict",
        "registry.incompatible",
        "confine.failed",
        "offline.denied",
        NULL,
    };
    const char *code = json_get_string(failure, "code"), *fix = json_get_string(failure, "fix");
    const char *cause = json_get_string(failure, "message");
    code = code && g_strv_contains(codes, code) ? code : "imager.failed";
    cause = cause ? cause : "kosa8-image failed";
    return fix ? fail(error, code, "%.*s\n%.*s", TEXT_MAX, cause, TEXT_MAX, fix)
               : fail(error, code, "%.*s", TEXT_MAX, cause);
}

static bool report(const Job *job, const json_t *progress, GError **error)
{
    const char *hex = oci_digest_hex(json_get_string(progress, "layer"));
    json_t *clean =
        json_pack("{ss* ss sI sI}", "layer", hex ? json_get_string(progress, "layer") : NULL,
                  "status", json_get_string(progress, "status"), "current",
                  (json_int_t)json_get_integer(progress, "current", 0), "total",
                  (json_int_t)json_get_integer(progress, "total", 0));
    return work_report(job->work, clean, error);
}

/* Handles what may come at any time, and returns at the first message that is something else. */
static bool receive_next(Job *job, GError **error)
{
    while (receive(job, error)) {
        const json_t *failure = json_object_get(job->message->json, "error");
        const json_t *progress = json_object_get(job->message->json, "progress");
        if (failure)
            return pass_on_error(failure, error);
        if (!progress)
            return true;
        if (!report(job, progress, error))
            return false;
    }
    return false;
}

static ssize_t read_blob(void *context, void *bytes, size_t capacity, GError **error)
{
    Job *job = context;
    while (job->unread.left == 0 && !job->message->json)
        if (!receive_next(job, error))
            return -1;
    size_t size = MIN(job->unread.left, capacity);
    return reader_copy(&job->unread, bytes, size) ? (ssize_t)size : 0;
}

static bool keep(Job *job, Layer *layer, GError **error)
{
    if (!g_tree_lookup(job->blobs, layer_digest(layer)))
        g_tree_insert(job->blobs, (char *)layer_digest(layer), layer_ref(layer));
    return g_tree_nnodes(job->blobs) <= BLOBS_MAX ||
           fail(error, "image.too_large", "the archive holds more than %d files", BLOBS_MAX);
}

static bool store_blob(Job *job, GError **error)
{
    g_autoptr(Layer) layer = work_store(job->work, read_blob, job, error);
    return layer && keep(job, layer, error) &&
           message_send(job->socket,
                        json_pack("{ss+}", "digest", OCI_DIGEST_PREFIX, layer_digest(layer)), -1,
                        error);
}

static bool look_for_blob(Job *job, const char *digest, GError **error)
{
    g_autoptr(Layer) layer = layer_named(job->work->layers, oci_digest_hex(digest));
    bool have = layer && layer_verify(layer, NULL);
    return (!have || keep(job, layer, error)) &&
           message_send(job->socket, json_pack("{sb}", "have", have), -1, error);
}

static bool serve(Job *job, GError **error)
{
    json_t *json = job->message->json;
    if (!json || json_object_get(json, "blob"))
        return store_blob(job, error);
    if (json_object_get(json, "have"))
        return look_for_blob(job, json_get_string(json, "have"), error);
    if (json_array_size(job->images) >= IMAGES_MAX)
        return fail(error, "image.too_large", "the archive holds more than %d images", IMAGES_MAX);
    return json_array_append(job->images, json_object_get(json, "image")) == 0 ||
           fail(error, "imager.failed", "kosa8-image does not follow its protocol");
}

json_t *job_finish(Job *job, GError **error)
{
    while (receive_next(job, error)) {
        json_t *result = json_object_get(job->message->json, "result");
        if (result)
            return json_incref(result);
        if (!serve(job, error))
            break;
    }
    return NULL;
}

const json_t *job_images(const Job *job)
{
    return job->images;
}

Layer *job_blob(const Job *job, const char *digest, GError **error)
{
    const char *hex = oci_digest_hex(digest);
    Layer *layer = hex ? g_tree_lookup(job->blobs, hex) : NULL;
    if (!layer)
        fail(error, "image.damaged",
             "a part of the image, %.80s, is missing or does not match its digest\nSave it again.",
             digest ? digest : "unnamed");
    return layer;
}

int job_take_descriptor(Job *job)
{
    return fd_steal(&job->message->passed);
}
