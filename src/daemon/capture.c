#include "daemon/capture.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/json.h"
#include "sandbox/lifecycle/habits.h"

#define CAPTURE_MAX_SIZE (16 << 20)

static char *capture_path(const Sandbox *sandbox)
{
    return g_build_filename(sandbox_folder(sandbox), "capture.pcap", NULL);
}

json_t *sandbox_start_capture(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    g_autoptr(Channel) running = sandbox ? habits_use(sandbox, error) : NULL;
    if (!running)
        return NULL;
    /* A new file, since kosa8-net may still be writing to the last. */
    g_autofree char *path = capture_path(sandbox);
    if (!path_remove(path, error))
        return NULL;
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno_null(error, "cannot create %s", path);
    if (!network_capture(sandbox_network(sandbox), fd, CAPTURE_MAX_SIZE, error))
        return NULL;
    return json_pack("{si}", "limit", CAPTURE_MAX_SIZE);
}

json_t *handle_get_capture(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    if (!sandbox)
        return NULL;
    g_autofree char *path = capture_path(sandbox);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return fail_null(error, "capture.not_found",
                         "no capture of %s was started\nPOST to this path first.", request->name);
    size_t size;
    g_autofree char *bytes = file_read(path, CAPTURE_MAX_SIZE, &size, error);
    if (!bytes || !request_answer_bytes(request, bytes, size, error))
        return NULL;
    return json_pack("{sI}", "size", (json_int_t)size);
}
