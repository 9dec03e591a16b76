/* command.c - `kosa8 console`, which serves the page until it is interrupted. */
#include <stdio.h>

#include "base/acceptor.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/console/console.h"
#include "cli/print.h"
#include "crypto/random.h"
#include "http/connection.h"

#define MAX_CONNECTIONS 64
#define TIMEOUT_MS 30000
#define TOKEN_SIZE 24

static const HttpHeader safeguards[] = {
    { "Content-Security-Policy",
      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
      "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'" },
    { "X-Content-Type-Options", "nosniff" },
    { "Cross-Origin-Opener-Policy", "same-origin" },
    { "Cache-Control", "no-store" },
    { "Connection", "close" },
};

static void serve_request(void *console, int fd)
{
    HttpSocket socket = { fd, TIMEOUT_MS, deadline_in(TIMEOUT_MS) };
    g_autoptr(HttpConnection) connection = http_connection_new(http_socket_transport(&socket));
    g_autoptr(HttpHead) request = http_read_request(connection, NULL);
    if (!request)
        return;
    ConsoleAnswer answer = console_answer(console, request);
    g_autoptr(GBytes) body = answer.body;
    g_autoptr(HttpHead) head = http_head_new_response(answer.status);
    bool ready = http_header_add(head, "Content-Type", answer.type, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(safeguards); i++)
        ready = ready && http_header_add(head, safeguards[i].name, safeguards[i].value, NULL);
    socket.deadline = 0;
    g_autoptr(GError) error = NULL;
    if (ready && !http_write_message(connection, head, g_bytes_get_data(body, NULL),
                                     g_bytes_get_size(body), &error))
        g_debug("the browser left: %s", error->message);
}

static bool run_console(Invocation *call, GError **error)
{
    Console console = { 0 };
    uint64_t wanted = 0;
    const Option options[] = {
        { "port", 'p', OPTION_COUNT, &wanted, "PORT", "On 127.0.0.1 (default: a free one)" },
        { "key", 0, OPTION_TEXT, &console.key, "KEY",
          "Sign approvals with it, as a policy requires" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 0, error))
        return false;
    if (wanted > UINT16_MAX)
        return command_misused(call, error, "a port is at most %d", UINT16_MAX);
    g_autoptr(json_t) status = client_call("GET", "/v1/status", NULL, error);
    uint16_t port = (uint16_t)wanted;
    int listener = status ? acceptor_listen("127.0.0.1", &port, error) : -1;
    if (listener < 0)
        return false;

    console.authority = g_strdup_printf("127.0.0.1:%u", port);
    console.token = random_hex(TOKEN_SIZE);
    /* A browser sends no fragment, so the token reaches no log and no Referer. */
    print_line("http://%s/#%s", console.authority, console.token);
    fflush(stdout);
    print_notice("open that address, and share it with nobody; Control-C ends the console");
    acceptor_serve(listener, MAX_CONNECTIONS, serve_request, &console);
}

const Command console_command = {
    .name = "console",
    .summary = "Serve a local page of sandboxes, the log, denials, diffs and held calls",
    .usage = "[OPTIONS]",
    .example = "kosa8 console",
    .run = run_console,
};
