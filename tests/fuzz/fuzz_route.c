/* A request's target, as the daemon takes it apart. */
#include <stdlib.h>

#include "daemon/route.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const Route routes[] = {
        { "GET", "/s/{name}" },
        { "GET", "/s/{name}/p/{item}" },
        { 0 },
    };
    g_autofree char *target = g_strndup(size ? (const char *)data : "", size);
    char *query = strchr(target, '?');
    if (query)
        *query++ = '\0';
    g_autofree char *name = NULL, *item = NULL;
    if (routes_find(routes, "GET", target, &name, &item, NULL) &&
        (!*name || !g_utf8_validate(name, -1, NULL)))
        abort();
    json_decref(route_parse_query(query ? query : "", NULL));
    return 0;
}
