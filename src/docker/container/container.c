#include "docker/container/container.h"

#include "base/text.h"
#include "crypto/digest.h"
#include "docker/values.h"

char *container_id(const json_t *container)
{
    const char *id = text_or(container, "id", "");
    g_autofree char *digest = digest_hex_of(id, strlen(id));
    return g_strdup_printf("%s%.32s", id, digest);
}

const char *container_name(const json_t *container)
{
    return json_get_string(container, "name");
}

json_t *container_main(const json_t *container)
{
    json_t *main = json_object_get(container, "main");
    return json_is_object(main) ? main : NULL;
}

const char *container_status(const json_t *container)
{
    return text_or(container_main(container), "status", "exited");
}

bool container_is(const json_t *container, const char *status)
{
    return g_str_equal(container_status(container), status);
}

bool container_is_up(const json_t *container)
{
    return !container_is(container, "created") && !container_is(container, "exited");
}

bool container_check_running(const json_t *container, GError **error)
{
    const char *name = container_name(container);
    if (container_is(container, "paused"))
        return fail(error, "container.conflict", "container %s is paused\nRun `docker unpause %s`.",
                    name, name);
    return container_is(container, "running") ||
           fail(error, "container.conflict", "container %s is not running\nRun `docker start %s`.",
                name, name);
}

static int newest_first(const void *a, const void *b)
{
    return strcmp(text_or(*(json_t *const *)b, "created", ""),
                  text_or(*(json_t *const *)a, "created", ""));
}

json_t *container_all(const Call *call, GError **error)
{
    g_autoptr(json_t) sandboxes = call_native_list(call, "/v1/sandboxes", "sandboxes", error);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        if (container_main(json_array_get(sandboxes, i)))
            g_ptr_array_add(found, json_array_get(sandboxes, i));
    g_ptr_array_sort(found, newest_first);
    json_t *containers = sandboxes ? json_array() : NULL;
    for (unsigned i = 0; i < found->len; i++)
        json_array_append(containers, found->pdata[i]);
    return containers;
}

json_t *container_find(const Call *call, const char *wanted, GError **error)
{
    wanted += *wanted == '/';
    g_autoptr(json_t) found = text_check_name("name", wanted, NULL)
                                  ? call_native(call, "GET", "/v1/sandboxes/%s", wanted, NULL, NULL)
                                  : NULL;
    if (container_main(found))
        return g_steal_pointer(&found);
    g_autoptr(json_t) all = container_all(call, error);
    json_t *match = NULL;
    for (size_t i = 0; *wanted && i < json_array_size(all); i++) {
        g_autofree char *id = container_id(json_array_get(all, i));
        if (!g_str_has_prefix(id, wanted))
            continue;
        if (match)
            return fail_null(error, "container.invalid",
                             "the IDs of several containers start with %s\nGive more of it.",
                             wanted);
        match = json_array_get(all, i);
    }
    if (all && !match)
        fail(error, "container.not_found", "No such container: %.100s", wanted);
    return json_incref(match);
}

json_t *container_post(const Call *call, const char *route, json_t *args, GError **error)
{
    g_autoptr(json_t) owned = args;
    g_autoptr(json_t) container = container_find(call, call->name, error);
    return container ? call_native(call, "POST", route, container_name(container),
                                   g_steal_pointer(&owned), error)
                     : NULL;
}

json_t *container_denials(const Call *call, const char *name)
{
    g_autoptr(json_t) report =
        call_native(call, "GET", "/v1/sandboxes/%s/egress", name, NULL, NULL);
    return json_incref(json_object_get(report, "denied"));
}
