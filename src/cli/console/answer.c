/* answer.c - the page's files, and its data, each piece of which is one command's --json output. */
#include <openssl/crypto.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/console/console.h"

#define MAX_ASSET_SIZE ((size_t)1 << 20)
#define MAX_OUTPUT_SIZE ((size_t)64 << 20)
#define COMMAND_TIMEOUT_MS 300000
#define MAX_WORDS 6

static const struct {
    const char *target, *file, *type;
} assets[] = {
    { "/", "console/index.html", "text/html; charset=utf-8" },
    { "/console.css", "console/console.css", "text/css" },
    { "/console.js", "console/console.js", "text/javascript" },
};

typedef struct {
    const char *method;
    const char *target; /* if it ends in a slash, a name follows, and becomes the last word */
    const char *words[MAX_WORDS];
    bool signs;
} Query;

static const Query queries[] = {
    { "GET", "/api/sandboxes", { "ls" } },
    { "GET", "/api/log", { "audit", "log", "-n", "200" } },
    { "GET", "/api/held", { "mcp", "approve" } },
    { "GET", "/api/egress/", { "egress" } },
    { "POST", "/api/diff/", { "diff" } }, /* it records what was shown, for `apply` */
    { "POST", "/api/approve/", { "mcp", "approve", "-y" }, .signs = true },
    { "POST", "/api/deny/", { "mcp", "approve", "--deny" } },
};

static ConsoleAnswer refuse(unsigned status, const char *text)
{
    return (ConsoleAnswer){ status, "text/plain; charset=utf-8", g_bytes_new(text, strlen(text)) };
}

static ConsoleAnswer answer_with_file(const char *path, size_t max_size, const char *type)
{
    g_autoptr(GError) error = NULL;
    size_t size;
    char *bytes = file_read(path, max_size, &size, &error);
    return bytes ? (ConsoleAnswer){ 200, type, g_bytes_new_take(bytes, size) }
                 : refuse(500, error->message);
}

static ConsoleAnswer run_query(const Console *console, const Query *query, const char *name)
{
    g_autofree char *program = paths_program("kosa8");
    const char *argv[MAX_WORDS + 6] = { program }, **next = argv + 1;
    for (const char *const *word = query->words; *word; word++)
        *next++ = *word;
    *next++ = "--json";
    if (query->signs && console->key) {
        *next++ = "--key";
        *next++ = console->key;
    }
    *next = *name ? name : NULL;

    auto_fd output = memfd_create("output", MFD_CLOEXEC);
    auto_fd errors = child_capture_new();
    if (output < 0 || errors < 0)
        return refuse(503, "The console is out of descriptors.");
    g_auto(GStrv) environment = g_get_environ();
    ChildOptions options = { argv, (const char *const *)environment, (int[]){ -1, output, errors },
                             3 };
    g_autoptr(GError) error = NULL;
    g_autoptr(Child) child = child_start(&options, &error);
    if (!child)
        return refuse(500, error->message);
    int status = child_wait(child, deadline_in(COMMAND_TIMEOUT_MS));
    if (status != 0) {
        g_autofree char *said = child_capture_text(errors);
        return status < 0 ? refuse(504, "It took too long.") : refuse(409, said);
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", output);
    return answer_with_file(path, MAX_OUTPUT_SIZE, "application/json");
}

/* Other sites can make a browser call loopback, even under a name of their own. */
static bool is_from_our_page(const Console *console, const HttpHead *request)
{
    const char *origin = http_header(request, "Origin");
    g_autofree char *ours = g_strconcat("http://", console->authority, NULL);
    return g_strcmp0(http_header(request, "Host"), console->authority) == 0 &&
           (origin ? g_str_equal(origin, ours) : g_str_equal(request->method, "GET"));
}

static bool has_token(const Console *console, const HttpHead *request)
{
    const char *given = http_header(request, "Authorization");
    g_autofree char *wanted = g_strconcat("Bearer ", console->token, NULL);
    return given && strlen(given) == strlen(wanted) &&
           CRYPTO_memcmp(given, wanted, strlen(wanted)) == 0;
}

ConsoleAnswer console_answer(const Console *console, const HttpHead *request)
{
    if (!is_from_our_page(console, request))
        return refuse(403, "Open the address that `kosa8 console` printed.");
    for (size_t i = 0; i < G_N_ELEMENTS(assets); i++)
        if (g_str_equal(request->target, assets[i].target)) {
            g_autofree char *path = paths_asset(assets[i].file);
            return answer_with_file(path, MAX_ASSET_SIZE, assets[i].type);
        }
    if (!has_token(console, request))
        return refuse(401,
                      "This page lacks the token. Open the address that `kosa8 console` printed.");
    for (const Query *query = queries; query < queries + G_N_ELEMENTS(queries); query++) {
        if (!g_str_equal(request->method, query->method) ||
            !g_str_has_prefix(request->target, query->target))
            continue;
        const char *name = request->target + strlen(query->target);
        if (g_str_has_suffix(query->target, "/") ? text_check_name("name", name, NULL) : !*name)
            return run_query(console, query, name);
    }
    return refuse(404, "There is no such page.");
}
