/* Listing, describing, naming, committing and removing images. */
#include "docker/build/config.h"
#include "docker/container/container.h"
#include "docker/container/translate.h"
#include "docker/endpoints.h"
#include "docker/filters.h"
#include "docker/image/reference.h"
#include "docker/values.h"

static json_t *tags_of(const json_t *names)
{
    json_t *tags = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        g_autofree char *tag = name && !strchr(name, '@') ? reference_complete(name) : NULL;
        if (tag)
            json_array_append_new(tags, json_string(tag));
    }
    return tags;
}

static json_t *array_or_empty(const json_t *object, const char *key)
{
    return json_is_array(json_object_get(object, key)) ? json_incref(json_object_get(object, key))
                                                       : json_array();
}

/* The native list has a row for each name. This has one for each image, by its ID. */
static json_t *gather_images(const Call *call, GError **error)
{
    g_autoptr(json_t) rows = call_native_list(call, "/v1/images", "images", error);
    json_t *images = rows ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i),
               *image = object_in(images, text_or(row, "digest", ""));
        json_object_update(image, row);
        json_array_append(array_in(image, "names"), json_object_get(row, "name"));
    }
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(json_object_get(images, text_or(json_array_get(rows, i), "parent", "")),
                            "has_child", json_true());
    return images;
}

/* The containers that were made from it. */
static json_t *users_of(const json_t *image, const json_t *containers)
{
    json_t *users = json_array();
    for (size_t i = 0; i < json_array_size(containers); i++)
        if (json_equal(json_object_get(json_array_get(containers, i), "image_id"),
                       json_object_get(image, "digest")))
            json_array_append(users, json_array_get(containers, i));
    return users;
}

static bool matches_reference(const char *wanted, const char *actual)
{
    const char *end = strchr(actual, '@') ? strchr(actual, '@') : strrchr(actual, ':');
    g_autofree char *repository = g_strndup(actual, end ? (size_t)(end - actual) : 0);
    return filter_glob(wanted, actual) || filter_glob(wanted, repository);
}

static void keep_matching(json_t *names, const json_t *filters)
{
    for (size_t i = json_array_size(names); i-- > 0;)
        if (!filters_pass(filters, "reference", matches_reference,
                          json_string_value(json_array_get(names, i))))
            json_array_remove(names, i);
}

static json_t *summarise(const json_t *image, const json_t *filters, const json_t *containers)
{
    g_autoptr(json_t) tags = tags_of(json_object_get(image, "names"));
    bool dangling = json_array_size(tags) == 0;
    g_autoptr(json_t) digests = array_or_empty(image, "repo_digests");
    keep_matching(tags, filters);
    keep_matching(digests, filters);
    if (!filters_pass_any(filters, "reference", matches_reference, tags) ||
        !filters_pass_flag(filters, "dangling", dangling) ||
        !filters_pass_common(filters, json_object_get(image, "labels"), time_in(image, "created")))
        return NULL;
    g_autoptr(json_t) users = users_of(image, containers);
    json_int_t size = json_get_integer(image, "size", 0);
    return json_pack("{ss ss sO sO sI sI sI si so si}", "Id", text_or(image, "digest", ""),
                     "ParentId", text_or(image, "parent", ""), "RepoTags", tags, "RepoDigests",
                     digests, "Created", (json_int_t)(time_in(image, "created") / G_USEC_PER_SEC),
                     "Size", size, "VirtualSize", size, "SharedSize", -1, "Labels",
                     object_or_empty(image, "labels"), "Containers", (int)json_array_size(users));
}

/* A step of a build, which goes with the image that it led to. */
static bool is_intermediate(const json_t *image)
{
    return json_get_bool(image, "has_child") && value_is_blank(json_object_get(image, "names"));
}

json_t *docker_images(const Call *call, const json_t *filters, bool all, GError **error)
{
    g_autoptr(json_t) images = gather_images(call, error);
    g_autoptr(json_t) containers = images ? container_all(call, error) : NULL;
    if (!containers)
        return NULL;
    json_t *list = json_array(), *image;
    const char *id;
    json_object_foreach (images, id, image) {
        json_t *summary =
            all || !is_intermediate(image) ? summarise(image, filters, containers) : NULL;
        size_t place = 0;
        while (place < json_array_size(list) &&
               json_get_integer(json_array_get(list, place), "Created", 0) >
                   json_get_integer(summary, "Created", 0))
            place++;
        json_array_insert_new(list, place, summary);
    }
    return list;
}

bool docker_image_list(Call *call, GError **error)
{
    g_autoptr(json_t) filters = filters_of(call, " reference dangling label until ", error);
    if (filters && call_text(call, "filter"))
        json_array_append_new(array_in(filters, "reference"),
                              json_string(call_text(call, "filter")));
    return filters &&
           call_answer(call, 200, docker_images(call, filters, call_flag(call, "all"), error),
                       error);
}

bool docker_image_inspect(Call *call, GError **error)
{
    g_autoptr(json_t) image = reference_find(call, call->name, error);
    const json_t *whole = json_object_get(image, "config"),
                 *history = json_object_get(whole, "history");
    const json_t *last = json_array_get(history, json_array_size(history) - 1);
    json_int_t size = json_get_integer(image, "size", 0);
    return image &&
           call_answer(
               call, 200,
               json_pack("{ss so so ss ss ss so so ss ss sI sI s{ss so} s{}}", "Id",
                         text_or(image, "digest", ""), "RepoTags",
                         tags_of(json_object_get(image, "names")), "RepoDigests",
                         array_or_empty(image, "repo_digests"), "Parent",
                         text_or(image, "parent", ""), "Comment", text_or(last, "comment", ""),
                         "Author", text_or(whole, "author", ""), "Created",
                         time_to_json(time_in(image, "created")), "Config", reference_config(image),
                         "Architecture", text_or(whole, "architecture", "amd64"), "Os",
                         text_or(whole, "os", "linux"), "Size", size, "VirtualSize", size, "RootFS",
                         "Type", "layers", "Layers",
                         array_or_empty(json_object_get(whole, "rootfs"), "diff_ids"), "Metadata"),
               error);
}

bool docker_image_history(Call *call, GError **error)
{
    g_autoptr(json_t) image = reference_find(call, call->name, error);
    if (!image)
        return false;
    g_autoptr(json_t) steps = array_or_empty(json_object_get(image, "config"), "history");
    json_t *history = json_array();
    for (size_t i = 0, layers = 0, count = MAX(json_array_size(steps), 1); i < count; i++) {
        const json_t *step = json_array_get(steps, i);
        const json_t *layer = json_get_bool(step, "empty_layer")
                                  ? NULL
                                  : json_array_get(json_object_get(image, "layers"), layers++);
        bool last = i + 1 == count;
        json_array_insert_new(
            history, 0,
            json_pack("{ss sI ss ss sI so?}", "Id",
                      last ? text_or(image, "digest", "") : "<missing>", "Created",
                      (json_int_t)(time_in(step, "created") / G_USEC_PER_SEC), "CreatedBy",
                      text_or(step, "created_by", ""), "Comment", text_or(step, "comment", ""),
                      "Size", (json_int_t)json_get_integer(layer, "size", 0), "Tags",
                      last ? tags_of(json_object_get(image, "names")) : NULL));
    }
    return call_answer(call, 200, history, error);
}

bool docker_image_tag(Call *call, GError **error)
{
    const char *repository = call_text(call, "repo");
    if (!repository)
        return fail(error, "request.invalid", "no repository was given");
    g_autofree char *tag = reference_join(repository, call_text(call, "tag"));
    g_autoptr(json_t) image = reference_find(call, call->name, error);
    g_autoptr(json_t) result =
        image ? call_native(call, "POST", IMAGE "/tag", json_get_string(image, "digest"),
                            json_pack("{ss}", "tag", tag), error)
              : NULL;
    return result && call_answer_empty(call, 201, error);
}

static bool remove_image(const Call *call, const char *reference, bool force, json_t *report,
                         GError **error)
{
    g_autoptr(json_t) removed =
        call_native(call, "DELETE", IMAGE, reference, json_pack("{sb}", "force", force), error);
    static const char *const keys[][2] = { { "untagged", "Untagged" }, { "deleted", "Deleted" } };
    for (size_t k = 0; k < G_N_ELEMENTS(keys); k++) {
        const json_t *names = json_object_get(removed, keys[k][0]);
        for (size_t i = 0; i < json_array_size(names); i++)
            json_array_append_new(report, json_pack("{sO}", keys[k][1], json_array_get(names, i)));
    }
    return removed != NULL;
}

bool docker_image_remove(Call *call, GError **error)
{
    g_autofree char *reference = reference_complete(call->name);
    g_autoptr(json_t) image = reference_find(call, reference, error);
    g_autoptr(json_t) containers = image ? container_all(call, error) : NULL;
    if (!containers)
        return false;
    bool force = call_flag(call, "force");
    g_autoptr(json_t) users = users_of(image, containers), report = json_array();
    if (json_array_size(users) && !force &&
        (reference_is_id(reference) || json_array_size(json_object_get(image, "names")) < 2))
        return fail(error, "image.conflict",
                    "container %s uses the image %s\nRemove it first, or add -f.",
                    container_name(json_array_get(users, 0)), reference);
    return remove_image(call, reference, force, report, error) &&
           call_answer(call, 200, json_incref(report), error);
}

bool docker_image_prune(Call *call, GError **error)
{
    g_autoptr(json_t) filters = filters_of(call, " dangling label label! until ", error);
    bool named_too =
        json_object_get(filters, "dangling") && filters_pass_flag(filters, "dangling", false);
    g_autoptr(json_t) images = filters ? gather_images(call, error) : NULL;
    g_autoptr(json_t) containers = images ? container_all(call, error) : NULL;
    if (!containers)
        return false;
    g_autoptr(json_t) report = json_array();
    json_int_t reclaimed = 0;
    const char *id;
    json_t *image;
    json_object_foreach (images, id, image) {
        g_autoptr(json_t) users = users_of(image, containers);
        if (json_get_bool(image, "built_in") || is_intermediate(image) || json_array_size(users) ||
            !(named_too || value_is_blank(json_object_get(image, "names"))) ||
            !filters_pass_common(filters, json_object_get(image, "labels"),
                                 time_in(image, "created")))
            continue;
        if (!remove_image(call, id, true, report, error))
            return false;
        reclaimed += json_get_integer(image, "size", 0);
    }
    return call_answer(call, 200,
                       json_pack("{sO sI}", "ImagesDeleted", report, "SpaceReclaimed", reclaimed),
                       error);
}

/* What of a container's config an image keeps, with what the request says over it. */
static json_t *config_to_commit(const Call *call, const json_t *container, GError **error)
{
    static const char *const kept[] = { "Cmd",        "Entrypoint",  "Env",       "User",
                                        "WorkingDir", "Shell",       "Labels",    "ExposedPorts",
                                        "Volumes",    "Healthcheck", "StopSignal" };
    g_autoptr(json_t) accepted = translate_accept(call->body, error);
    g_autoptr(json_t) own = container_config(container), config = json_object();
    json_t *asked = json_object_get(accepted, "Config");
    if (!asked)
        return NULL;
    translate_inherit(asked, own);
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
        if (json_object_size(json_object_get(asked, kept[i])) ||
            !value_is_blank(json_object_get(asked, kept[i])))
            json_object_set(config, kept[i], json_object_get(asked, kept[i]));
    return config_apply_changes(config, json_object_get(call->query, "changes"), error)
               ? g_steal_pointer(&config)
               : NULL;
}

bool docker_image_commit(Call *call, GError **error)
{
    const char *wanted = call_text(call, "container"), *repository = call_text(call, "repo");
    g_autoptr(json_t) container = container_find(call, wanted ? wanted : "", error);
    json_t *config = container ? config_to_commit(call, container, error) : NULL;
    if (!config)
        return false;
    const char *name = container_name(container), *route = "/v1/sandboxes/%s/main/pause";
    bool pause = container_is(container, "running") &&
                 (!call_text(call, "pause") || call_flag(call, "pause"));
    g_autoptr(json_t) paused =
        pause ? call_native(call, "POST", route, name, json_pack("{sb}", "paused", true), NULL)
              : NULL;
    g_autofree char *tag = repository ? reference_join(repository, call_text(call, "tag")) : NULL;
    g_autoptr(json_t) image =
        call_native(call, "POST", "/v1/sandboxes/%s/image", name,
                    json_pack("{so ss* ss* ss*}", "config", config, "tag", tag, "comment",
                              call_text(call, "comment"), "author", call_text(call, "author")),
                    error);
    if (paused)
        json_decref(
            call_native(call, "POST", route, name, json_pack("{sb}", "paused", false), NULL));
    return image &&
           call_answer(call, 201, json_pack("{sO}", "Id", json_object_get(image, "digest")), error);
}
