/* image.c - builds a kit's image, once, in a sandbox that has no secret and no workspace. */
#include "base/fd.h"
#include "cli/approval.h"
#include "cli/client.h"
#include "cli/kit.h"
#include "cli/kit/cache.h"
#include "cli/kit/recipe.h"
#include "cli/network.h"
#include "cli/print.h"
#include "cli/provisional.h"

/* Removes the builder even if we are killed. */
#define BUILDER_TTL_MS (4 * 60 * 60 * 1000)

/* *ret_digest stays NULL if there is no such image. */
static bool find_image(const char *name, char **ret_digest, GError **error)
{
    g_autofree char *path = client_path("/v1/images/%s", name);
    g_autoptr(json_t) image = client_call("GET", path, NULL, error);
    if (error_is(*error, "image.not_found"))
        g_clear_error(error);
    *ret_digest = g_strdup(json_get_string(image, "digest"));
    return !*error;
}

/* It has the shape of the sandbox to come, so the two share one boot. */
static json_t *builder_request(const Kit *kit, const json_t *request, GError **error)
{
    const json_t *recipe = json_object_get(kit_document(kit), "build");
    static const char *const shape[] = { "image", "cpus", "memory", "disk" };
    json_t *allow = json_array();
    json_array_extend(allow, json_object_get(recipe, "allow"));
    if (json_array_size(json_object_get(recipe, "apt")) > 0)
        json_array_append_new(allow, json_string("@apt"));
    g_autoptr(json_t) builder = json_pack("{si sb s{so}}", "ttl_ms", BUILDER_TTL_MS, "temporary",
                                          true, "network", "allow", allow);
    kit_identify(kit, builder);
    approval_state_purpose(
        builder, json_pack("{ss ss}", "kit", kit_name(kit), "kit_digest", kit_digest(kit)));
    for (size_t i = 0; i < G_N_ELEMENTS(shape); i++)
        if (json_object_get(request, shape[i]))
            json_object_set(builder, shape[i], json_object_get(request, shape[i]));
    return network_options_apply(NULL, builder, error) ? g_steal_pointer(&builder) : NULL;
}

static bool fill_and_commit(const json_t *recipe, const GArray *tarballs, const json_t *builder,
                            const char *image, GError **error)
{
    const char *name = json_get_string(builder, "name");
    if (!network_send_secrets(builder, error) || !kit_recipe_run(recipe, tarballs, name, error)) {
        network_print_denials(name);
        return false;
    }
    g_autoptr(json_t) args = json_pack("{ss}", "image", image);
    g_autoptr(json_t) committed = client_call_sandbox("POST", name, "/commit", args, error);
    return committed != NULL;
}

/* The command goes on, to describe the sandbox that needs the image. */
static bool rehearse_build(const Kit *kit, const json_t *request, GError **error)
{
    g_autoptr(json_t) args = builder_request(kit, request, error);
    g_autoptr(json_t) made = args ? client_call("POST", "/v1/sandboxes", args, error) : NULL;
    if (made || !approval_was_rehearsed(*error))
        return false;
    g_clear_error(error);
    return true;
}

static bool build(const Kit *kit, const json_t *request, const char *image, GError **error)
{
    g_autofree char *digest = NULL;
    auto_fd lock = kit_cache_lock(image, error);
    if (lock < 0 || !find_image(image, &digest, error))
        return false;
    if (digest)
        return true;
    if (approval_is_rehearsal())
        return rehearse_build(kit, request, error);

    print_notice("building the %s kit's image; this happens once", kit_name(kit));
    const json_t *recipe = json_object_get(kit_document(kit), "build");
    g_autoptr(GArray) tarballs = kit_recipe_fetch(recipe, error);
    g_autoptr(json_t) args = tarballs ? builder_request(kit, request, error) : NULL;
    if (!args)
        return false;
    g_autoptr(json_t) builder = provisional_make("/v1/sandboxes", args, error);
    bool built = builder && fill_and_commit(recipe, tarballs, builder, image, error);
    provisional_discard();
    return built;
}

bool kit_ensure_image(const Kit *kit, json_t *request, GError **error)
{
    if (!json_object_get(kit_document(kit), "build"))
        return true;
    const char *named = json_get_string(request, "image"),
               *base = named ? named : KIT_DEFAULT_IMAGE;
    g_autofree char *base_digest = NULL;
    if (!find_image(base, &base_digest, error))
        return false;
    if (!base_digest)
        return fail(error, "image.not_found",
                    "there is no image '%s'\n`kosa8 image ls` lists them.", base);

    g_autofree char *image = kit_image_name(kit, base_digest, json_get_integer(request, "disk", 0));
    if (!build(kit, request, image, error)) {
        g_prefix_error(error, "building the %s kit: ", kit_name(kit));
        return false;
    }
    json_object_set_new(request, "image", json_string(image));
    return true;
}
