/* `docker create`. */
#include "docker/container/container.h"
#include "docker/container/translate.h"
#include "docker/endpoints.h"
#include "docker/image/reference.h"
#include "docker/networks.h"
#include "docker/values.h"

/* Names each network as the native API does. *ret_internal says that none of them leads out. */
static bool resolve_networks(const Call *call, json_t *wanted, bool *ret_internal, GError **error)
{
    g_autoptr(json_t) seen = json_object();
    *ret_internal = json_array_size(wanted) > 0;
    for (size_t i = json_array_size(wanted); i-- > 0;) {
        json_t *endpoint = json_array_get(wanted, i);
        g_autoptr(GError) problem = NULL;
        g_autoptr(json_t) network =
            docker_network_find(call, json_get_string(endpoint, "name"), &problem);
        /* A client takes any 404 to mean that it must pull the image. */
        if (error_is(problem, "network.not_found"))
            return fail(error, "network.invalid", "%s\nRun `docker network create` first.",
                        problem->message);
        if (!network) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        const char *name = text_or(network, "name", "");
        *ret_internal &= docker_network_is_internal(network);
        json_object_set_new(endpoint, "name", json_string(name));
        if (json_object_get(seen, name))
            json_array_remove(wanted, i);
        json_object_set_new(seen, name, json_true());
    }
    return true;
}

static bool add_network_settings(const Call *call, const json_t *accepted, json_t *create,
                                 GError **error)
{
    const char *mode = json_get_string(json_object_get(accepted, "HostConfig"), "NetworkMode");
    bool internal;
    if (!resolve_networks(call, json_object_get(create, "networks"), &internal, error))
        return false;
    json_t *network = egress_settings_for(json_object_get(create, "labels"),
                                          internal || g_str_equal(mode, "none"), error);
    return json_object_set_new(create, "network", network) == 0;
}

/* A terminal's size is no part of the create, to which an approval is bound. */
static void set_first_size(const Call *call, const json_t *accepted, const json_t *container)
{
    const json_t *size = json_object_get(json_object_get(accepted, "HostConfig"), "ConsoleSize");
    if (json_get_bool(container_main(container), "tty") && !value_is_blank(size))
        json_decref(call_native(call, "POST", "/v1/sandboxes/%s/main/resize",
                                container_name(container),
                                json_pack("{sO? sO?}", "rows", json_array_get(size, 0), "columns",
                                          json_array_get(size, 1)),
                                NULL));
}

bool docker_container_create(Call *call, GError **error)
{
    g_autoptr(json_t) accepted = reference_check_platform(call_text(call, "platform"), error)
                                     ? translate_accept(call->body, error)
                                     : NULL;
    json_t *config = json_object_get(accepted, "Config");
    g_autofree char *reference = reference_complete(text_or(config, "Image", ""));
    g_autoptr(json_t) image = accepted ? reference_find(call, reference, error) : NULL;
    if (!image)
        return false;
    g_autoptr(json_t) defaults = reference_config(image);
    translate_inherit(config, defaults);

    g_autoptr(json_t) warnings = json_array();
    g_autoptr(json_t) create = translate_create(accepted, warnings, error);
    if (!create || !add_network_settings(call, accepted, create, error))
        return false;
    const char *name = call_text(call, "name");
    json_object_set_new(create, "image", json_string(reference));
    if (name)
        json_object_set_new(create, "name", json_string(name + (*name == '/')));
    g_autoptr(json_t) container = api_call(&call->api, "POST", "/v1/sandboxes", create, error);
    if (!container)
        return false;
    set_first_size(call, accepted, container);
    json_array_extend(warnings, json_object_get(container, "notices"));
    g_autofree char *id = container_id(container);
    return call_answer(call, 201, json_pack("{ss sO}", "Id", id, "Warnings", warnings), error);
}
