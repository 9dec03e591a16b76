/* remote.c - a server at a URL. Each message is posted by curl in the server's own sandbox, so it
 * passes that sandbox's guard and broker, and only the broker holds its key. */
#include "base/lock.h"
#include "mcp/upstream/answer.h"
#include "mcp/upstream/transport.h"

#define MAX_ANSWERS_OWED 8

typedef struct {
    McpTransport transport;
    const ApiClient *api;
    char *sandbox, *sandbox_id;
    json_t *argv; /* all that every request shares */

    GMutex lock;
    char session[ANSWER_SESSION_CAPACITY];
} Remote;

static void add_header(json_t *argv, const char *name, const char *value)
{
    json_array_append_new(argv, json_string("--header"));
    json_array_append_new(argv, json_sprintf("%s: %s", name, value));
}

/* No process stays in the sandbox to tell us of its end, and an agent may then take its name. */
static bool check_sandbox(const Remote *remote, GError **error)
{
    g_autofree char *path = client_path("/v1/sandboxes/%s", remote->sandbox);
    g_autoptr(json_t) sandbox = api_call(remote->api, "GET", path, NULL, NULL);
    return g_strcmp0(json_get_string(sandbox, "id"), remote->sandbox_id) == 0 ||
           fail(error, "server.damaged", "its sandbox %s is gone", remote->sandbox);
}

static McpPipe *post(Remote *remote, const json_t *message, const json_t *headers, GError **error)
{
    json_t *argv = json_copy(remote->argv), *value;
    const char *name;
    json_object_foreach ((json_t *)headers, name, value)
        add_header(argv, name, json_string_value(value));
    g_mutex_lock(&remote->lock);
    if (*remote->session)
        add_header(argv, "Mcp-Session-Id", remote->session);
    g_mutex_unlock(&remote->lock);

    g_autoptr(json_t) args = json_pack("{so sb}", "argv", argv, "stdin", true);
    McpPipe *pipe = check_sandbox(remote, error)
                        ? mcp_pipe_open(remote->api, remote->sandbox, "/exec", args, error)
                        : NULL;
    g_autofree char *body = mcp_line(message);
    if (pipe)
        mcp_pipe_set_input(pipe, reader_of(body, strlen(body)));
    else
        remote->transport.over = true;
    return pipe;
}

/* One POST, and what has come back of it. */
typedef struct {
    Remote *remote;
    const json_t *headers;
    McpPipe *pipe;
    McpAnswer answer;
    unsigned answers_given;
} Posting;

/* *ret is NULL at the end of the answer. */
static bool next_message(Posting *posting, const McpPatience *patience, json_t **ret,
                         GError **error)
{
    for (;;) {
        bool ended = mcp_pipe_exit(posting->pipe);
        ClientFrame frame;
        if (!mcp_answer_next(&posting->answer, ended, ret, error))
            return false;
        if (*ret || ended)
            return true;
        if (!mcp_pipe_next(posting->pipe, patience, &frame, error))
            return false;
        if (frame.type == CLIENT_FRAME_STDOUT)
            mcp_lines_add(&posting->answer.lines, frame.payload.at, frame.payload.left);
    }
}

static void answer_server(Posting *posting, const json_t *message, const McpPatience *patience)
{
    g_autoptr(json_t) answer = mcp_transport_hear(&posting->remote->transport, message);
    if (!answer || posting->answers_given++ >= MAX_ANSWERS_OWED)
        return;
    g_autoptr(McpPipe) pipe = post(posting->remote, answer, posting->headers, NULL);
    for (ClientFrame frame; pipe && !mcp_pipe_exit(pipe);)
        if (!mcp_pipe_next(pipe, patience, &frame, NULL))
            return;
}

static json_t *explain_silence(const Posting *posting, GError **error)
{
    unsigned status = posting->answer.status;
    g_autofree char *words = mcp_pipe_last_words(posting->pipe);
    if (status == 0)
        return fail_null(error, "server.unreachable",
                         "the server cannot be reached (%s)\nSee `kosa8 sandbox egress %s`.", words,
                         posting->remote->sandbox);
    return fail_null(error, status / 100 == 4 ? "server.refused" : "server.failed",
                     "the server gave HTTP status %u, and no answer\nCheck its URL and key, and "
                     "see `kosa8 sandbox egress %s`.",
                     status, posting->remote->sandbox);
}

static json_t *await_response(Posting *posting, int64_t id, McpWait *wait, GError **error)
{
    for (;;) {
        g_autoptr(json_t) message = NULL;
        if (!next_message(posting, &wait->patience, &message, error))
            return NULL;
        if (!message)
            return !id && posting->answer.status / 100 == 2 ? json_null()
                                                            : explain_silence(posting, error);
        if (!id || mcp_transport_addressee(message) != id)
            answer_server(posting, message, &wait->patience);
        else if (mcp_transport_deliver(wait, message))
            return g_steal_pointer(&message);
    }
}

static json_t *exchange(McpTransport *transport, const json_t *message, const json_t *headers,
                        McpWait *wait, GError **error)
{
    Remote *remote = (Remote *)transport;
    g_autoptr(McpPipe) pipe = post(remote, message, headers, error);
    if (!pipe)
        return NULL;
    wait->sent = true;
    Posting posting = { remote, headers, pipe, ANSWER_INIT };
    json_t *response = await_response(&posting, json_get_integer(message, "id", 0), wait, error);
    mcp_answer_clear(&posting.answer);

    LOCK_SCOPE(&remote->lock);
    /* A server that has forgotten a session should say 404, but many say 400. */
    if (*remote->session && (posting.answer.status == 404 || posting.answer.status == 400))
        transport->over = true;
    if (g_strcmp0(mcp_text(message, "method"), "initialize") == 0)
        g_strlcpy(remote->session, posting.answer.session, sizeof remote->session);
    return response;
}

static void remote_free(McpTransport *transport)
{
    Remote *remote = (Remote *)transport;
    json_decref(remote->argv);
    g_mutex_clear(&remote->lock);
    g_free(remote->sandbox);
    g_free(remote->sandbox_id);
    g_free(remote);
}

static char *with_placeholders(const char *text, const json_t *sandbox)
{
    GString *filled = g_string_new(text);
    const char *name;
    json_t *placeholder;
    json_object_foreach (json_object_get(json_object_get(sandbox, "network"), "placeholders"), name,
                         placeholder) {
        g_autofree char *reference = g_strdup_printf("${%s}", name);
        g_string_replace(filled, reference, json_string_value(placeholder), 0);
    }
    return g_string_free(filled, FALSE);
}

McpTransport *mcp_remote_open(const ApiClient *api, const json_t *server, const json_t *sandbox,
                              GError **error)
{
    const char *const curl[] = {
        "curl",          "--disable", "--silent",    "--show-error",
        "--include",     "--globoff", "--no-buffer", "--suppress-connect-headers",
        "--data-binary", "@-",        "--url",       json_get_string(server, "url"),
        "--header",      "Expect:",   NULL,
    };
    Remote *remote = g_new0(Remote, 1);
    remote->transport.exchange = exchange;
    remote->transport.free = remote_free;
    remote->api = api;
    remote->sandbox = g_strdup(json_get_string(sandbox, "name"));
    remote->sandbox_id = g_strdup(json_get_string(sandbox, "id"));
    remote->argv = json_from_strings(curl);
    g_mutex_init(&remote->lock);

    add_header(remote->argv, "Content-Type", "application/json");
    add_header(remote->argv, "Accept", "application/json, text/event-stream");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(server, "headers"), name, value) {
        g_autofree char *text = with_placeholders(json_string_value(value), sandbox);
        add_header(remote->argv, name, text);
    }
    return &remote->transport;
}
