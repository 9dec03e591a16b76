/* serve.c - `kosa8 mcp serve`, which carries MCP's transports and decides nothing. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/acceptor.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/launch.h"
#include "cli/mcp/mcp.h"
#include "cli/print.h"
#include "cli/rules.h"
#include "crypto/random.h"
#include "mcp/front/http.h"
#include "mcp/front/listener.h"
#include "mcp/front/stdio.h"

#define TOKEN_SIZE 32
#define MIN_TOKEN_LENGTH 16
#define MAX_TOKEN_FILE_SIZE 4096

typedef struct {
    const char *agent, *rules, *listen, *token_file;
    const char *const *origins;
    bool no_rules, scorer;
} ServeOptions;

static int find_daemon(void *unused, GError **error)
{
    return launch_find_daemon(NULL, error);
}

static bool set_up_agent(const ServeOptions *options, GError **error)
{
    g_autoptr(json_t) args = json_pack("{sb}", "scorer", options->scorer);
    if (!rules_add_to_request(args, options->rules, error))
        return false;
    if (options->no_rules)
        json_object_set_new(args, "rules", json_null());
    g_autofree char *path = client_path("/v1/mcp/agents/%s", options->agent);
    g_autoptr(json_t) agent = client_call("PUT", path, args, error);
    if (json_get_bool(agent, "has_rules") && !options->rules)
        print_notice("the agent %s keeps its earlier rules; --no-rules drops them", options->agent);
    return agent != NULL;
}

/* A daemon that was restarted has forgotten the servers' secrets. */
static bool send_secrets(GError **error)
{
    g_autoptr(json_t) servers = mcp_fetch_servers(error);
    const char *name;
    json_t *server;
    json_object_foreach (servers, name, server) {
        g_autoptr(GError) problem = NULL;
        g_autoptr(json_t) sandbox = mcp_fetch_sandbox(server);
        if (sandbox && !network_send_secrets(sandbox, &problem))
            print_error(problem);
    }
    return servers != NULL;
}

/* It is kept, so that a client's configuration outlasts a restart. */
static char *load_token(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        g_autofree char *fresh = random_hex(TOKEN_SIZE);
        g_autofree char *folder = g_path_get_dirname(path);
        if (!folder_make(folder, error) || !file_replace(path, fresh, strlen(fresh), error))
            return NULL;
    }
    g_autofree char *token = file_read_text(path, MAX_TOKEN_FILE_SIZE, error);
    if (token && (strlen(g_strstrip(token)) < MIN_TOKEN_LENGTH || !g_str_is_ascii(token) ||
                  strpbrk(token, " \t\n")))
        return fail_null(error, "token.invalid",
                         "%s does not hold one word of at least %d characters\nRemove the file to "
                         "have a token made.",
                         path, MIN_TOKEN_LENGTH);
    return g_steal_pointer(&token);
}

static bool parse_port(const char *address, uint16_t *ret, GError **error)
{
    const char *colon = strrchr(address, ':'), *digits = colon ? colon + 1 : address;
    Reader host = reader_of(address, (size_t)(digits - address));
    uint64_t port;
    if (host.left > 1 && !reader_equals(host, "127.0.0.1:") && !reader_equals(host, "localhost:"))
        return fail(error, "usage.invalid",
                    "MCP is served only on loopback\nWrite --listen PORT or 127.0.0.1:PORT.");
    if (!text_parse_count("--listen's port", digits, 0, UINT16_MAX, &port, error))
        return false;
    *ret = (uint16_t)port;
    return true;
}

static bool serve_http(McpFront *front, uint16_t port, const ServeOptions *options, GError **error)
{
    g_autofree char *home = paths_home();
    g_autofree char *path = options->token_file
                                ? g_strdup(options->token_file)
                                : g_strdup_printf("%s/mcp-%s.token", home, options->agent);
    g_autofree char *token = load_token(path, error);
    int fd = token ? acceptor_listen("127.0.0.1", &port, error) : -1;
    if (fd < 0)
        return false;
    print_notice("clients must send 'Authorization: Bearer TOKEN', with the token in %s", path);
    print_line("http://127.0.0.1:%u" MCP_HTTP_PATH, port);
    fflush(stdout);
    mcp_listener_serve(&(McpListener){ front, token, options->origins }, fd);
}

static bool parse(Invocation *call, ServeOptions *o, GError **error)
{
    const Option options[] = {
        { "agent", 0, OPTION_TEXT, &o->agent, "NAME",
          "The agent that clients act as (default: mcp, or $KOSA8_TOKEN's)" },
        { "rules", 0, OPTION_TEXT, &o->rules, "FILE", "Judge its calls by these, from now on" },
        { "no-rules", 0, OPTION_FLAG, &o->no_rules, NULL, "Drop the rules that it was given" },
        { "scorer", 0, OPTION_FLAG, &o->scorer, NULL, "Do not hold calls that plainly only read" },
        { "listen", 0, OPTION_TEXT, &o->listen, "PORT",
          "Serve HTTP on loopback, and print the URL; 0 is any port" },
        { "token-file", 0, OPTION_TEXT, &o->token_file, "FILE",
          "The token that HTTP clients send; made if missing" },
        { "allow-origin", 0, OPTION_LIST, &o->origins, "ORIGIN", "Accept this Origin header too" },
        { 0 },
    };
    if (!command_parse(call, options, 0, 0, error))
        return false;
    if (o->rules && o->no_rules)
        return command_misused(call, error, "--rules cannot go with --no-rules");
    if (!o->listen && (o->token_file || o->origins[0]))
        return command_misused(call, error, "--token-file and --allow-origin go with --listen");
    if (client_token() && (o->agent || o->rules || o->no_rules || o->scorer))
        return command_misused(call, error,
                               "KOSA8_TOKEN names the agent, which cannot set its own rules");
    o->agent = o->agent ? o->agent : "mcp";
    return text_check_name("agent's name", o->agent, error);
}

static bool run_serve(Invocation *call, GError **error)
{
    /* Threads use these until the process exits. */
    static ApiClient daemon = { .connect = client_connect }, watcher;
    static McpFront front = { &daemon, &watcher };
    ServeOptions options = { 0 };
    uint16_t port = 0;
    if (!parse(call, &options, error) ||
        (options.listen && !parse_port(options.listen, &port, error)))
        return false;
    daemon.token = client_token() && !*client_token() ? "empty" : client_token();
    daemon.agent = g_intern_string(options.agent);
    watcher = daemon;
    watcher.connect = find_daemon;

    signal(SIGPIPE, SIG_IGN);
    if (!daemon.token && (!set_up_agent(&options, error) || !send_secrets(error)))
        return false;
    if (options.listen)
        return serve_http(&front, port, &options, error);
    if (isatty(STDIN_FILENO))
        print_notice("speaking MCP on standard input and output; name this command to a client");
    return mcp_serve_stdio(&front, STDIN_FILENO, STDOUT_FILENO, error);
}

const Command mcp_serve_command = {
    .name = "serve",
    .summary = "Serve kosa8's tools and its servers' to an MCP client",
    .usage = "[OPTIONS]",
    .example =
        "claude mcp add kosa8 -- kosa8 mcp serve\nkosa8 mcp serve --listen 8848 --rules job.yaml",
    .run = run_serve,
};
