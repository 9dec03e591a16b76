#include "image/squash.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/child.h"
#include "base/distribution.h"
#include "crypto/digest.h"
#include "image/job.h"
#include "image/oci.h"

#define ROOM_CHECK_MS 200
#define TOOL_TIMEOUT_MS 3600000
#define TOOL_ENDING_MS 1000
#define COMPLAINT_MAX 400
#define TOOL_FILE "/proc/self/fd/3"

typedef struct {
    Child *child;
    int complaints;
    int pipe;       /* our end of its input or its output */
    Digest *digest; /* of its output */
} Tool;

static void tool_clear(Tool *tool)
{
    child_free(tool->child);
    fd_close(&tool->complaints);
    fd_close(&tool->pipe);
    digest_free(tool->digest);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tool, tool_clear)

#define TOOL_UNSTARTED ((Tool){ .complaints = -1, .pipe = -1, .digest = digest_new() })

/* It can open `file` alone, as TOOL_FILE. If it may write there, we feed it; otherwise we read its
 * output. */
static bool tool_start(Tool *tool, const char **argv, int file, ConfineAccess access,
                       GError **error)
{
    g_autofree char *program = g_find_program_in_path(argv[0]);
    if (!program) {
        g_autofree char *advice = distribution_install_advice(PACKAGE_SQUASHFS_TOOLS);
        return fail(error, "host.not_found", "%s is not installed\n%s", argv[0], advice);
    }
    int ends[2];
    tool->complaints = child_capture_new();
    if (tool->complaints < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot start %s", argv[0]);
    bool fed = access == CONFINE_WRITE;
    auto_fd theirs = ends[!fed];
    tool->pipe = ends[fed];

    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(Confinement) confinement = confinement_new();
    confinement_allow_program(confinement, program);
    confinement_allow_path(confinement, path, access);
    confinement_allow_calls(confinement, "ftruncate");
    argv[0] = program;
    int fds[] = { fed ? theirs : -1, fed ? -1 : theirs, tool->complaints, file };
    ChildOptions options = { argv, NULL, fds, G_N_ELEMENTS(fds), confinement };
    tool->child = child_start(&options, error);
    return tool->child != NULL;
}

static bool tool_finish(const Tool *tool, Deadline deadline, GError **error)
{
    int status = child_wait(tool->child, deadline);
    if (status < 0)
        return fail(error, "image.timeout", "the image's files were not converted in time");
    g_autofree char *text = child_capture_text(tool->complaints);
    return status == 0 ||
           fail(error, "image.damaged", "the image's files cannot be converted (status %d): %.*s",
                status, COMPLAINT_MAX, g_strstrip(text));
}

typedef struct {
    const Work *work;
    const Child *packer;
    GError *error;
} Watch;

/* A small layer can make a large file, so the packer ends before the host's disk is full. */
static void *watch_room(void *data)
{
    Watch *watch = data;
    while (child_wait(watch->packer, deadline_in(ROOM_CHECK_MS)) < 0)
        if (!watch->error && !watch->work->check_room(watch->work->disk, 0, &watch->error))
            child_kill(watch->packer);
    return NULL;
}

static json_t *feed_packer(const Work *work, const Chain *layers, Tool *packer, GError **error)
{
    uint64_t limit = work_unpacking_limit(chain_size(layers));
    JobOptions options = { json_pack("{ss si sI}", "job", "flatten", "layers", (int)layers->len,
                                     "limit", (json_int_t)limit),
                           .inputs = layers, .output = &packer->pipe };
    g_autoptr(Job) job = job_start(work, &options, error);
    fd_close(&packer->pipe);
    return job ? job_finish(job, error) : NULL;
}

static json_t *pack(const Work *work, const Chain *layers, int file, GError **error)
{
    g_auto(Tool) packer = TOOL_UNSTARTED;
    /* An emulated guest decompresses slowly, hence lz4. */
    const char *argv[] = { "tar2sqfs", "--quiet", "--force", "--compressor=lz4", TOOL_FILE, NULL };
    if (!tool_start(&packer, argv, file, CONFINE_WRITE, error))
        return NULL;
    Watch watch = { work, packer.child };
    GThread *watcher = g_thread_new("room", watch_room, &watch);
    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) result = feed_packer(work, layers, &packer, &problem);
    /* If the helper could not write, the packer knows why. */
    if (result || error_is(problem, "imager.failed")) {
        g_autoptr(GError) own = NULL;
        if (!tool_finish(&packer, deadline_in(result ? TOOL_TIMEOUT_MS : TOOL_ENDING_MS), &own)) {
            g_clear_error(&problem);
            problem = g_steal_pointer(&own);
        }
    }
    child_kill(packer.child);
    g_thread_join(watcher);
    if (!watch.error && !problem)
        return g_steal_pointer(&result);
    g_propagate_error(error, watch.error ? watch.error : g_steal_pointer(&problem));
    return NULL;
}

Layer *squash_layers(const Work *work, const Chain *layers, json_t **ret_diff_ids, GError **error)
{
    g_autofree char *path = layer_store_scratch_path(work->layers);
    auto_fd fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno_null(error, "cannot write %s", path);
    g_autoptr(json_t) result = work_report(work, json_pack("{ss}", "status", "flattening"), error)
                                   ? pack(work, layers, fd, error)
                                   : NULL;
    unlink(path);
    Layer *root = result ? work_store(work, work_read_fd, &fd, error) : NULL;
    if (root)
        *ret_diff_ids = json_incref(json_object_get(result, "diff_ids"));
    return root;
}

static ssize_t read_output(void *context, void *bytes, size_t capacity, GError **error)
{
    Tool *tool = context;
    ssize_t size = work_read_fd(&tool->pipe, bytes, capacity, error);
    if (size > 0)
        digest_add(tool->digest, bytes, (size_t)size);
    return size != 0 || tool_finish(tool, deadline_in(TOOL_TIMEOUT_MS), error) ? size : -1;
}

static bool start_unpacker(Tool *tool, Layer *root, GError **error)
{
    const char *argv[] = { "sqfs2tar", "--root-becomes=.", TOOL_FILE, NULL };
    auto_fd fd = layer_open(root, error);
    return fd >= 0 && tool_start(tool, argv, fd, CONFINE_READ, error);
}

bool squash_unpack(Layer *root, WorkSink *sink, void *context, GError **error)
{
    g_auto(Tool) tool = TOOL_UNSTARTED;
    return start_unpacker(&tool, root, error) &&
           work_pump(read_output, &tool, sink, context, error);
}

Layer *squash_to_layer(const Work *work, Layer *root, char **ret_diff_id, GError **error)
{
    g_auto(Tool) tool = TOOL_UNSTARTED;
    Layer *layer = start_unpacker(&tool, root, error)
                       ? work_store_gzip(work, read_output, &tool, error)
                       : NULL;
    g_autofree char *hex = digest_finish_hex(tool.digest);
    if (layer)
        *ret_diff_id = g_strconcat(OCI_DIGEST_PREFIX, hex, NULL);
    return layer;
}
