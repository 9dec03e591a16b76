#include "cli/client.h"

#include "base/fd.h"
#include "cli/launch.h"
#include "cli/print.h"

const char *client_token(void)
{
    return g_getenv("KOSA8_TOKEN");
}

static int connect_to_daemon(void *unused, GError **error)
{
    return launch_reach_daemon(error);
}

static void show_notice(void *unused, const char *notice)
{
    print_notice("%s", notice);
}

/* An empty token is refused, not left out: the script that failed to set it meant to have one. */
static const ApiClient *daemon_client(void)
{
    static _Thread_local ApiClient client = { .connect = connect_to_daemon, .notify = show_notice };
    const char *token = client_token();
    client.token = token && !*token ? "empty" : token;
    return &client;
}

json_t *client_call(const char *method, const char *path, const json_t *args, GError **error)
{
    return api_call(daemon_client(), method, path, args, error);
}

json_t *client_call_sandbox(const char *method, const char *name, const char *suffix,
                            const json_t *args, GError **error)
{
    g_autofree char *sandbox = client_path("/v1/sandboxes/%s", name);
    g_autofree char *path = g_strconcat(sandbox, suffix, NULL);
    return client_call(method, path, args, error);
}

json_t *client_send_bytes(const char *method, const char *path, const void *bytes, size_t size,
                          GError **error)
{
    return api_send_bytes(daemon_client(), method, path, bytes, size, error);
}

static ssize_t read_file(void *fd, void *bytes, size_t capacity, GError **error)
{
    ssize_t size = fd_read_some(*(int *)fd, bytes, capacity, DEADLINE_NEVER);
    if (size < 0)
        fail_errno(error, "cannot read the file to send");
    return size;
}

json_t *client_send_file(const char *method, const char *path, int fd, GError **error)
{
    return api_send_stream(daemon_client(), method, path, read_file, &fd, error);
}

GBytes *client_fetch_bytes(const char *path, const json_t *args, size_t max_size, GError **error)
{
    return api_fetch_bytes(daemon_client(), path, args, max_size, error);
}

static bool write_file(void *fd, const void *bytes, size_t size, GError **error)
{
    return fd_write_all(*(int *)fd, bytes, size, DEADLINE_NEVER) ||
           fail_errno(error, "cannot write what the daemon sent");
}

bool client_fetch_file(const char *path, const json_t *args, int fd, GError **error)
{
    return api_fetch_stream(daemon_client(), "GET", path, args, write_file, &fd, error);
}

int client_upgrade(const char *path, const json_t *args, GError **error)
{
    return api_upgrade(daemon_client(), path, args, error);
}
