/* A new sandbox, from an image's template or from a snapshot. */
#include "crypto/random.h"
#include "govern/approval/pin.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/core/classification.h"
#include "sandbox/core/conformity.h"
#include "sandbox/images/keep.h"
#include "sandbox/images/settings.h"
#include "sandbox/lifecycle/brood.h"
#include "sandbox/lifecycle/expiry.h"
#include "sandbox/lifecycle/idempotency.h"
#include "sandbox/lifecycle/live.h"
#include "sandbox/lifecycle/power.h"
#include "sandbox/mounts/binds.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/operations.h"
#include "sandbox/rules.h"

#define LABEL_MAX 4096

static const Shape default_shape = { .cpus = 2,
                                     .memory = UINT64_C(1) << 30,
                                     .disk = UINT64_C(32) << 30 };

static const Field fields[] = {
    { "name", FIELD_STRING },
    { "image", FIELD_STRING },
    { "cpus", FIELD_INTEGER },
    { "memory", FIELD_INTEGER },
    { "disk", FIELD_INTEGER },
    { "env", FIELD_OBJECT },
    { "network", FIELD_OBJECT },
    { "networks", FIELD_ARRAY },
    { "ports", FIELD_ARRAY },
    { "workspace", FIELD_STRING },
    { "live", FIELD_STRING },
    { "kit", FIELD_STRING },
    { "kit_proof", FIELD_OBJECT },
    { "from", FIELD_STRING },
    { "ttl_ms", FIELD_INTEGER },
    { "fresh_boot", FIELD_BOOLEAN },
    { "classification", FIELD_STRING },
    { "disk_only", FIELD_BOOLEAN },
    { "rules", FIELD_OBJECT },
    /* These three are only for the gate and the approvers. */
    { "temporary", FIELD_BOOLEAN },
    { "purpose", FIELD_OBJECT },
    { "kit_digest", FIELD_STRING },
    { "labels", FIELD_OBJECT },
    { "main", FIELD_OBJECT },
    { "encrypt", FIELD_BOOLEAN },
    { "mounts", FIELD_ARRAY },
    { "idempotency_key", FIELD_STRING },
    { "idle_ms", FIELD_INTEGER },
    { "checkpoint_interval_ms", FIELD_INTEGER },
    { "checkpoint_before_exec", FIELD_BOOLEAN },
    { 0 },
};

/* NULL for a null too. */
static const json_t *given(const json_t *args, const char *key)
{
    const json_t *value = json_object_get(args, key);
    return json_is_null(value) || json_is_false(value) ? NULL : value;
}

/* Lays what the request says over a profile. */
static bool amend_profile(Engine *engine, json_t *profile, const json_t *args, GError **error)
{
    static const char *const labels[] = { "image", "workspace", "kit", "classification" };
    if (!classification_check_change(engine, json_get_string(profile, "classification"),
                                     json_get_string(args, "classification"), error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        const char *value = json_get_string(args, labels[i]);
        if (value && strlen(value) > LABEL_MAX)
            return fail(error, "request.too_large", "'%s' is longer than %d bytes", labels[i],
                        LABEL_MAX);
        if (value)
            json_object_set_new(profile, labels[i], json_string(value));
    }
    conformity_note_kit(engine, profile, args);
    idempotency_mark(profile, args);
    json_t *variables = json_object_get(profile, "env");
    if (given(args, "env"))
        json_object_update_new(variables, json_deep_copy(given(args, "env")));
    return record_check_environment(variables, error) && main_amend_profile(profile, args, error) &&
           habits_amend_profile(profile, args, error);
}

/* Takes `profile`. The result is borrowed from the brood. */
static HeldSandbox *conceive(Brood *brood, json_t *profile, const json_t *network,
                             const json_t *args, GError **error)
{
    g_autoptr(Record) record = record_new(profile);
    if (!network || !amend_profile(brood->engine, record->profile, args, error) ||
        !rules_settle(brood->engine, record->profile, given(args, "rules"), error) ||
        !at_rest_settle(brood->engine, record->profile, json_get_bool(args, "encrypt"), error) ||
        !expiry_read(args, record, error) ||
        !mounts_settle(brood->engine, record, given(args, "mounts"), error))
        return NULL;
    const char *name = json_get_string(args, "name");
    g_autofree char *made_up = g_strdup_printf("sandbox-%.8s", record->id);
    HeldSandbox *sandbox =
        brood_add(brood, name ? name : made_up, record, network, given(args, "ports"), error);
    /* Listening first means that a busy port is refused before any boot. */
    return sandbox && admission_check_disk(brood->engine->admission, 0, error) &&
                   roster_join(sandbox, given(args, "networks"), error) &&
                   (given(args, "main") || ports_listen(sandbox->ports, sandbox, error))
               ? sandbox
               : NULL;
}

/* A container takes no machine, port or volume until it is started. */
static bool lay_down(HeldSandbox *sandbox, Record *record, Manifest *template, GError **error)
{
    g_autoptr(Disk) disk = disk_new(sandbox->engine->depot, template->disk);
    record_set_machine(record, &template->shape, template->image, disk);
    record_set_state(record, STATE_SUSPENDED, template);
    return sandbox_update(sandbox, record, error);
}

static json_t *bring_up(Brood *brood, HeldSandbox *sandbox, const PowerOn *how, const json_t *args,
                        GError **error)
{
    g_autoptr(Record) record = record_copy(sandbox->record);
    /* The time to live starts now, however long a first boot took. */
    if (!expiry_read(args, record, error) ||
        !(given(args, "main") ? lay_down(sandbox, record, how->saved, error)
                              : power_on(sandbox, record, how, error)) ||
        !brood_publish(brood, error))
        return NULL;
    json_t *result = sandbox_describe(sandbox);
    mounts_add_notices(brood->engine, record, result);
    return result;
}

static json_t *first_profile(Engine *engine, const json_t *args, GError **error)
{
    const char *live = json_get_string(args, "live");
    if (live && given(args, "workspace"))
        return fail_null(
            error, "request.invalid",
            "a sandbox cannot have both a workspace copy and a live share\nChoose one.");
    g_autofree char *share = NULL;
    auto_fd checked = live ? live_open(live, engine->home, &share, error) : -1;
    if (live && (checked < 0 || !pin_check("folder", live, share, error)))
        return NULL;
    g_autofree char *lineage = random_hex(16);
    bool copies = given(args, "workspace"),
         remote = caller_current() && caller_is_remote(caller_current());
    return json_pack("{ss s{} ss sb ss* so*}", "image", IMAGE_DEFAULT, "env", "lineage", lineage,
                     "has_workspace", copies, "live", share, "remote_workspace",
                     copies && remote ? json_true() : NULL);
}

static Manifest *find_template(HeldSandbox *sandbox, Shape shape, const json_t *args,
                               GError **error)
{
    Engine *engine = sandbox->engine;
    const char *name = json_get_string(sandbox->record->profile, "image");
    g_autoptr(Image) image = image_find_flattened(engine, name, error);
    if (!image || !image_check_pin(image, name, error) ||
        !settings_adopt(sandbox->record->profile, image, error))
        return NULL;
    if (image->files && given(args, "disk") && shape.disk != image->disk_size)
        return fail_null(error, "size.invalid",
                         "image %s was made for a disk of another size\nLeave out --disk.", name);
    if (image->files)
        shape.disk = image->disk_size;
    const Hypervisor *hypervisor = engine_hypervisor(engine, error);
    TemplateRequest request = { shape, image->root, image->files,
                                json_get_bool(args, "fresh_boot") };
    return hypervisor ? templates_mounted(engine->templates, hypervisor, &request, error) : NULL;
}

static json_t *create_from_image(Brood *brood, const json_t *args, GError **error)
{
    Engine *engine = brood->engine;
    Shape shape = default_shape;
    if (given(args, "disk_only"))
        return fail_null(error, "request.invalid",
                         "--disk-only needs a snapshot\nAdd --from SNAPSHOT.");
    if (!shape_read(args, &shape, error))
        return NULL;
    g_autoptr(json_t) usual = conformity_default_network(engine);
    g_autoptr(json_t) network =
        network_settle(given(args, "network") ? given(args, "network") : usual, error);
    json_t *profile = network ? first_profile(engine, args, error) : NULL;
    HeldSandbox *sandbox = profile ? conceive(brood, profile, network, args, error) : NULL;
    if (!sandbox ||
        !admission_check_memory(engine->admission, (MemoryNeed){ 1, shape.memory }, error))
        return NULL;
    g_autoptr(Manifest) template = find_template(sandbox, shape, args, error);
    PowerOn how = { template, .is_template = !given(args, "live") && !given(args, "fresh_boot") &&
                                             !binds_any(sandbox->record->profile) };
    json_t *result = template ? bring_up(brood, sandbox, &how, args, error) : NULL;
    sandbox->untouched = how.is_template && !given(args, "main");
    return result;
}

static bool check_inherited(const json_t *args, GError **error)
{
    static const char *const keys[] = { "image",     "cpus", "memory",     "disk",
                                        "workspace", "live", "fresh_boot", "mounts" };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (given(args, keys[i]))
            return fail(error, "request.invalid",
                        "a snapshot brings its own machine, so '%s' cannot be set\nLeave it out.",
                        keys[i]);
    return true;
}

static json_t *create_from_snapshot(Brood *brood, const json_t *args, GError **error)
{
    Engine *engine = brood->engine;
    g_autoptr(Snapshot) snapshot =
        engine_find_snapshot(engine, json_get_string(args, "from"), error);
    if (!snapshot || !check_inherited(args, error) ||
        !at_rest_check_snapshot(engine, snapshot, error))
        return NULL;
    const json_t *requested = given(args, "network");
    g_autoptr(json_t) network = requested ? network_settle_from(snapshot->network, requested, error)
                                          : json_deep_copy(snapshot->network);
    HeldSandbox *sandbox = conceive(brood, json_deep_copy(snapshot->profile), network, args, error);
    if (!sandbox)
        return NULL;
    unsigned dropped = requested ? 0 : network_drop_secrets(sandbox->network);
    PowerOn how = { snapshot->manifest, .disk_only = json_get_bool(args, "disk_only"), .many = true,
                    .snapshot = snapshot };
    json_t *result = bring_up(brood, sandbox, &how, args, error);
    if (result && dropped)
        add_notice(result,
                   "A snapshot holds no secrets. Give one with `kosa8 sandbox secret %s set NAME`.",
                   sandbox->name);
    return result;
}

static void mention_emulation_once(Engine *engine, json_t *result)
{
    if (g_strcmp0(json_get_string(result, "accelerator"), "tcg") != 0)
        return;
    g_autoptr(json_t) told = store_peek(engine->depot->store, "setting", "told-of-emulation");
    g_autoptr(json_t) mark = json_object();
    if (!told && store_put(engine->depot->store, "setting", "told-of-emulation", mark, NULL))
        add_notice(result,
                   "KVM is not in use, so machines are emulated. That is slower, and QEMU does "
                   "not support emulation as a security boundary. See `kosa8 doctor`.");
}

static json_t *create(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Brood) brood = brood_new(engine);
    json_t *result = given(args, "from") ? create_from_snapshot(brood, args, error)
                                         : create_from_image(brood, args, error);
    mention_emulation_once(engine, result);
    return result;
}

json_t *sandbox_create(Engine *engine, const char *name, const json_t *args, GError **error)
{
    if (!json_check_fields(args, fields, error))
        return NULL;
    return given(args, "idempotency_key") ? idempotency_create(engine, args, create, error)
                                          : create(engine, name, args, error);
}
