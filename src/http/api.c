#include "http/api.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"

json_t *api_error_to_json(const GError *error)
{
    g_autofree char *cause = error_cause(error);
    g_autofree char *message = g_utf8_make_valid(cause, -1);
    g_autofree char *fix = error_fix(error) ? g_utf8_make_valid(error_fix(error), -1) : NULL;
    return json_pack("{s:{s:s, s:s, s:s?}}", "error", "code", error_code(error), "message", message,
                     "fix", fix);
}

bool api_error_from_json(const json_t *body, GError **error)
{
    const json_t *fields = json_object_get(body, "error");
    const char *code = json_get_string(fields, "code");
    const char *message = json_get_string(fields, "message");
    const char *fix = json_get_string(fields, "fix");
    if (!code || !message)
        return fail(error, "daemon.failed", "the daemon refused without saying why");
    return fix ? fail(error, code, "%s\n%s", message, fix) : fail(error, code, "%s", message);
}

/* sun_path holds 107 bytes, so a longer home is named by a descriptor, left in *ret_folder. */
static bool name_socket(const char *home, const char *name, struct sockaddr_un *ret,
                        int *ret_folder)
{
    *ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int length = g_snprintf(ret->sun_path, sizeof ret->sun_path, "%s/%s", home, name);
    if ((size_t)length < sizeof ret->sun_path)
        return true;
    *ret_folder = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_snprintf(ret->sun_path, sizeof ret->sun_path, "/proc/self/fd/%d/%s", *ret_folder, name);
    return *ret_folder >= 0;
}

int api_connect(const char *home)
{
    struct sockaddr_un address;
    auto_fd folder = -1;
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || !name_socket(home, API_SOCKET_NAME, &address, &folder) ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_steal(&fd);
}

int api_listen(const char *home, const char *name)
{
    struct sockaddr_un address;
    auto_fd folder = -1;
    auto_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || !name_socket(home, name, &address, &folder))
        return -1;
    unlink(address.sun_path);
    /* Nobody can connect until listen(), so the mode is set in time. */
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(address.sun_path, 0600) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_steal(&fd);
}
