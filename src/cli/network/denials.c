#include "cli/client.h"
#include "cli/network.h"
#include "cli/print.h"

#define MAX_DENIALS_SHOWN 5

static void print_denial(const json_t *denial)
{
    const char *method = json_get_string(denial, "method"), *path = json_get_string(denial, "path");
    const char *name = json_get_string(denial, "name"),
               *address = json_get_string(denial, "address");
    const char *rule = json_get_string(denial, "rule"), *reason = json_get_string(denial, "reason");
    int64_t port = json_get_integer(denial, "port", 0),
            count = json_get_integer(denial, "count", 1);

    g_autoptr(GString) line = g_string_new(NULL);
    if (method)
        g_string_append_printf(line, "%s ", method);
    g_string_append(line, name ? name : address ? address : "?");
    if (port)
        g_string_append_printf(line, ":%" G_GINT64_FORMAT, port);
    g_string_append_printf(line, "%s (%s", path ? path : "", reason ? reason : "denied");
    if (count > 1)
        g_string_append_printf(line, ", %" G_GINT64_FORMAT " times", count);
    g_string_append_c(line, ')');
    if (rule)
        g_string_append_printf(line, "; to allow it: --egress-allow %s", rule);
    print_notice("denied %s", line->str);
}

void network_print_denials(const char *sandbox)
{
    g_autoptr(json_t) report = client_call_sandbox("GET", sandbox, "/egress", NULL, NULL);
    const json_t *denied = json_object_get(report, "denied");
    size_t count = json_array_size(denied);
    for (size_t i = 0; i < MIN(count, MAX_DENIALS_SHOWN); i++)
        print_denial(json_array_get(denied, i));
    if (count > MAX_DENIALS_SHOWN)
        print_notice("and %zu more; 'kosa8 sandbox egress %s' lists them all",
                     count - MAX_DENIALS_SHOWN, sandbox);
}
