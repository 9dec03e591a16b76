/* `docker volume`. */
#include "docker/endpoints.h"
#include "docker/filters.h"
#include "docker/values.h"

#define VOLUME "/v1/volumes/%s"
#define ANONYMOUS_LABEL "com.docker.volume.anonymous"
/* Before this version, a prune took named volumes too. */
#define API_THAT_SPARES_NAMED 42

static size_t count_users(const json_t *volume)
{
    return json_array_size(json_object_get(volume, "sandboxes"));
}

/* A volume is no folder on the host, so it has no mount point. NULL for NULL. */
static json_t *describe(const json_t *volume)
{
    return volume
               ? json_pack("{ss ss ss ss so so s{} s{sI sI}}", "Name", text_or(volume, "name", ""),
                           "Driver", "local", "Scope", "local", "Mountpoint", "", "CreatedAt",
                           time_to_json(time_in(volume, "created")), "Labels",
                           object_or_empty(volume, "labels"), "Options", "UsageData", "Size",
                           (json_int_t)json_get_integer(volume, "size", 0), "RefCount",
                           (json_int_t)count_users(volume))
               : NULL;
}

json_t *docker_volumes(const Call *call, const json_t *filters, GError **error)
{
    g_autoptr(json_t) volumes = call_native_list(call, "/v1/volumes", "volumes", error);
    json_t *list = volumes ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        if (filters_pass(filters, "name", filter_regex, json_get_string(volume, "name")) &&
            filters_pass(filters, "driver", filter_equals, "local") &&
            filters_pass_flag(filters, "dangling", count_users(volume) == 0) &&
            filters_pass_common(filters, json_object_get(volume, "labels"),
                                time_in(volume, "created")))
            json_array_append_new(list, describe(volume));
    }
    return list;
}

bool docker_volume_list(Call *call, GError **error)
{
    g_autoptr(json_t) filters = filters_of(call, " name driver dangling label ", error);
    json_t *list = filters ? docker_volumes(call, filters, error) : NULL;
    return list &&
           call_answer(call, 200, json_pack("{so s[]}", "Volumes", list, "Warnings"), error);
}

bool docker_volume_create(Call *call, GError **error)
{
    static const Option options[] = {
        { "Name", "s" }, { "Labels", "o" }, { "Driver", NULL, " local " }, { 0 }
    };
    g_autoptr(json_t) wanted = options_accept(call->body, options, "", error);
    if (!wanted)
        return false;
    const char *name = text_or(wanted, "Name", NULL);
    json_t *labels = object_in(wanted, "Labels");
    if (!name)
        json_object_set_new(labels, ANONYMOUS_LABEL, json_string(""));
    g_autoptr(json_t) volume =
        call_native(call, "POST", "/v1/volumes", NULL,
                    json_pack("{ss* sO}", "name", name, "labels", labels), error);
    return call_answer(call, 201, describe(volume), error);
}

bool docker_volume_inspect(Call *call, GError **error)
{
    g_autoptr(json_t) volume = call_native(call, "GET", VOLUME, call->name, NULL, error);
    return call_answer(call, 200, describe(volume), error);
}

bool docker_volume_remove(Call *call, GError **error)
{
    g_autoptr(json_t) result = call_native(call, "DELETE", VOLUME, call->name, NULL, error);
    if (call_flag(call, "force") && error_is(*error, "volume.not_found"))
        g_clear_error(error);
    return !*error && call_answer_empty(call, 204, error);
}

bool docker_volume_prune(Call *call, GError **error)
{
    g_autoptr(json_t) filters = filters_of(call, " label label! all ", error);
    g_autoptr(json_t) volumes = filters ? docker_volumes(call, filters, error) : NULL,
                      removed = json_array();
    bool named_too = call->version < API_THAT_SPARES_NAMED ||
                     (json_object_get(filters, "all") && filters_pass_flag(filters, "all", true));
    json_int_t reclaimed = 0;
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i),
                     *usage = json_object_get(volume, "UsageData");
        bool gone = false;
        if (json_get_integer(usage, "RefCount", 0) == 0 &&
            (named_too || json_object_get(json_object_get(volume, "Labels"), ANONYMOUS_LABEL)) &&
            !call_prune(call, VOLUME, json_get_string(volume, "Name"), &gone, error))
            return false;
        if (gone)
            json_array_append(removed, json_object_get(volume, "Name"));
        reclaimed += gone ? json_get_integer(usage, "Size", 0) : 0;
    }
    return volumes &&
           call_answer(call, 200,
                       json_pack("{sO sI}", "VolumesDeleted", removed, "SpaceReclaimed", reclaimed),
                       error);
}
