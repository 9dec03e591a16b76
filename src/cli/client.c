#include "cli/client.h"

#include "base/fd.h"
#include "base/offline.h"
#include "cli/approval.h"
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

/* A daemon keeps the variables that it started with, and would dial on our behalf. */
static bool check_daemon_is_offline(GError **error)
{
    ApiClient client = { .connect = connect_to_daemon, .token = client_token() };
    g_autoptr(json_t) status = api_call(&client, "GET", "/v1/status", NULL, error);
    return status && (json_get_bool(status, "offline") ||
                      fail(error, "offline.conflict",
                           OFFLINE_VARIABLE " is set, but the daemon was started without it\n"
                                            "Run `kosa8 daemon stop`, and try again."));
}

int client_connect(void *unused, GError **error)
{
    return !offline_is_on() || check_daemon_is_offline(error) ? launch_reach_daemon(error) : -1;
}

static void show_notice(void *unused, const char *notice)
{
    print_notice("%s", notice);
}

/* An empty token is refused, not left out: the script that failed to set it meant to have one. */
bool client_prepare(ApiClient *ret, const char *method, const char *path, const json_t *args,
                    GError **error)
{
    const char *token = client_token();
    *ret = (ApiClient){ .connect = client_connect, .notify = show_notice };
    ret->token = token && !*token ? "empty" : token;
    return approval_admit_call(ret, method, path, args, error);
}

json_t *client_call(const char *method, const char *path, const json_t *args, GError **error)
{
    ApiClient client;
    if (!client_prepare(&client, method, path, args, error))
        return NULL;
    return api_call(&client, method, path, args, error);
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
    ApiClient client;
    if (!client_prepare(&client, method, path, NULL, error))
        return NULL;
    return api_send_bytes(&client, method, path, bytes, size, error);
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
    ApiClient client;
    if (!client_prepare(&client, method, path, NULL, error))
        return NULL;
    return api_send_stream(&client, method, path, read_file, &fd, error);
}

GBytes *client_fetch_bytes(const char *path, const json_t *args, size_t max_size, GError **error)
{
    ApiClient client;
    if (!client_prepare(&client, "GET", path, args, error))
        return NULL;
    return api_fetch_bytes(&client, path, args, max_size, error);
}

static bool write_file(void *fd, const void *bytes, size_t size, GError **error)
{
    return fd_write_all(*(int *)fd, bytes, size, DEADLINE_NEVER) ||
           fail_errno(error, "cannot write what the daemon sent");
}

bool client_fetch_stream(const char *path, const json_t *args, ApiSink *sink, void *context,
                         GError **error)
{
    ApiClient client;
    if (!client_prepare(&client, "GET", path, args, error))
        return false;
    return api_fetch_stream(&client, "GET", path, args, sink, context, error);
}

bool client_fetch_file(const char *path, const json_t *args, int fd, GError **error)
{
    return client_fetch_file_by("GET", path, args, fd, error);
}

bool client_fetch_file_by(const char *method, const char *path, const json_t *args, int fd,
                          GError **error)
{
    ApiClient client;
    return client_prepare(&client, method, path, args, error) &&
           api_fetch_stream(&client, method, path, args, write_file, &fd, error);
}

int client_upgrade(const char *path, const json_t *args, GError **error)
{
    ApiClient client;
    if (!client_prepare(&client, "POST", path, args, error))
        return -1;
    return api_upgrade(&client, path, args, error);
}
