/* kosa8 logs */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/print.h"

#define ALL_LINES UINT64_MAX
#define MAX_LOG_SIZE ((size_t)16 * 1024 * 1024)
#define LONGEST_CHARACTER 4

/* A terminal's own line endings are not worth showing as escapes. */
static void show_escaped(const char *bytes, size_t size)
{
    g_autoptr(GString) text = g_string_sized_new(size);
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != '\r' || i + 1 == size || bytes[i + 1] != '\n')
            g_string_append_c(text, bytes[i]);
    g_autofree char *escaped = text_escape_lines(text->str, (gssize)text->len);
    (void)fputs(escaped, stdout);
    (void)fflush(stdout);
}

/* How many bytes at the end may be the start of a character or of a line ending. */
static size_t unfinished(const char *bytes, size_t size)
{
    for (size_t n = 1; n <= size && n < LONGEST_CHARACTER; n++) {
        uint8_t byte = (uint8_t)bytes[size - n];
        if (byte >= 0xc0)
            return (size_t)g_utf8_skip[byte] > n ? n : 0;
        if (byte < 0x80)
            return n == 1 && byte == '\r';
    }
    return 0;
}

static void *escape_to_terminal(void *data)
{
    const int *fd = data;
    char bytes[16384];
    size_t held = 0;
    ssize_t size;
    while ((size = fd_read_some(*fd, bytes + held, sizeof bytes - held, DEADLINE_NEVER)) > 0) {
        size_t total = held + (size_t)size;
        held = unfinished(bytes, total);
        show_escaped(bytes, total - held);
        memmove(bytes, bytes + total - held, held);
    }
    show_escaped(bytes, held);
    return NULL;
}

static bool stream_log(const char *path, const json_t *query, GError **error)
{
    if (!isatty(STDOUT_FILENO))
        return client_fetch_file(path, query, STDOUT_FILENO, error);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "reading the log");
    GThread *thread = g_thread_new("escape", escape_to_terminal, &ends[0]);
    bool ok = client_fetch_file(path, query, ends[1], error);
    close(ends[1]);
    g_thread_join(thread);
    close(ends[0]);
    return ok;
}

static void show_text(const Invocation *call, const char *bytes, size_t size)
{
    if (call->json) {
        g_autofree char *text = g_utf8_make_valid(size ? bytes : "", (gssize)size);
        g_autoptr(json_t) result = json_pack("{ss}", "text", text);
        print_json(result);
    } else if (isatty(STDOUT_FILENO)) {
        show_escaped(bytes, size);
    } else {
        (void)fwrite(bytes, 1, size, stdout);
    }
}

static const char *last_lines(const char *text, uint64_t count)
{
    const char *start = text + strlen(text);
    for (; count > 0 && start > text; count--)
        do
            start--;
        while (start > text && start[-1] != '\n');
    return start;
}

static bool show_console(const Invocation *call, uint64_t tail, GError **error)
{
    g_autoptr(json_t) result = client_call_sandbox("GET", call->args[0], "/console", NULL, error);
    if (!result)
        return false;
    const char *text = json_get_string(result, "text");
    text = last_lines(text ? text : "", tail);
    show_text(call, text, strlen(text));
    return true;
}

static bool run_logs(Invocation *call, GError **error)
{
    bool follow = false, console = false;
    uint64_t tail = ALL_LINES;
    const Option options[] = {
        { "follow", 'f', OPTION_FLAG, &follow, NULL,
          "Keep showing output until the sandbox stops" },
        { "tail", 'n', OPTION_COUNT, &tail, "N", "Start with the last N lines" },
        { "console", 0, OPTION_FLAG, &console, NULL, "Show the guest kernel's messages instead" },
        { 0 },
    };
    if (!command_parse(call, options, 1, 1, error))
        return false;
    if (follow && (console || call->json))
        return command_misused(call, error, "--follow cannot be used with %s",
                               console ? "--console" : "--json");
    if (console)
        return show_console(call, tail, error);

    g_autofree char *path = client_path("/v1/sandboxes/%s/logs", call->args[0]);
    g_autoptr(json_t) query = json_pack("{sb}", "follow", follow);
    if (tail != ALL_LINES)
        json_object_set_new(query, "tail", json_integer((json_int_t)tail));
    if (!call->json)
        return stream_log(path, query, error);

    g_autoptr(GBytes) log = client_fetch_bytes(path, query, MAX_LOG_SIZE, error);
    if (log)
        show_text(call, g_bytes_get_data(log, NULL), g_bytes_get_size(log));
    return log != NULL;
}

const Command logs_command = {
    .name = "logs",
    .summary = "Show what a sandbox's main and detached commands printed",
    .usage = "[OPTIONS] SANDBOX",
    .example = "kosa8 logs -f --tail 20 web",
    .run = run_logs,
    .reports = true,
};
