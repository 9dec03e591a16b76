#include "daemon/approval/create.h"

#include "daemon/approval/words.h"
#include "image/image.h"
#include "sandbox/lan/roster.h"

/* Each is described below, or gives a sandbox nothing. Any other counts as escalating, so that a
 * new argument cannot slip past the approvers. */
static const char *const known_keys[] = {
    "classification",
    "cpus",
    "disk",
    "disk_only",
    "encrypt",
    "env",
    "fresh_boot",
    "idempotency_key",
    "from",
    "image",
    "kit",
    "kit_digest",
    "kit_proof",
    "labels",
    "live",
    "main",
    "memory",
    "mounts",
    "name",
    "network",
    "networks",
    "ports",
    "purpose",
    "rules",
    "temporary",
    "ttl_ms",
    "workspace",
    "idle_ms",
    "checkpoint_interval_ms",
    "checkpoint_before_exec",
    NULL,
};

static void describe_origin(Step *step)
{
    const json_t *args = step->request->args;
    const char *name = json_get_string(args, "name"), *from = json_get_string(args, "from");
    const char *image = json_get_string(args, "image");
    image = image ? image : IMAGE_DEFAULT;
    step_add_effect(step, CLASS_CONTAINED, "sandbox.create", one_value(name),
                    "Make %s%s from the %s %s.", name ? "the sandbox " : "a new sandbox",
                    name ? name : "", from ? "snapshot" : "image", from ? from : image);
    if (from)
        step_bind_now(step, "snapshot", from, identify_snapshot);
    else
        step_bind(step, "image", image, identify_image);
}

static void describe_contents(Step *step)
{
    const json_t *args = step->request->args;
    const char *kit = json_get_string(args, "kit"), *digest = json_get_string(args, "kit_digest");
    if (kit)
        step_add_effect(step, CLASS_CONTAINED, "sandbox.create", NULL,
                        "Set it up for the kit %s, whose digest is %s.", kit,
                        digest ? digest : "not given");
    if (json_get_string(args, "workspace"))
        step_add_effect(step, CLASS_CONTAINED, "workspace.load", NULL, "Give it a copy of %s.",
                        json_get_string(args, "workspace"));
    g_autofree char *rules = rules_digest_of(args);
    if (rules)
        step_add_effect(step, CLASS_CONTAINED, "sandbox.rules.set", NULL,
                        "Hold its calls to the rules whose digest is %s.", rules);
}

static void describe_share(Step *step, const char *folder, bool read_only)
{
    /* By where it leads, since a pattern in the policy would match "/allowed/../elsewhere". */
    const char *real = step_bind_now(step, "folder", folder, identify_folder);
    step_add_effect(step, CLASS_ESCALATING, "sandbox.share", one_value(real),
                    read_only ? "Let it read %s on the host."
                              : "Let it read and change %s on the host, with no review or rewind.",
                    real ? real : folder);
}

static void describe_mounts(Step *step, const json_t *mounts)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        const char *type = json_get_string(mount, "type");
        const char *source = json_get_string(mount, "source");
        if (source && g_strcmp0(type, "volume") == 0)
            step_add_effect(step, CLASS_ESCALATING, "volume.mount", one_value(source),
                            "Let it read%s the volume %s, which other sandboxes may use.",
                            json_get_bool(mount, "read_only") ? "" : " and change", source);
        else if (source)
            describe_share(step, source, !json_is_false(json_object_get(mount, "read_only")));
    }
}

static void describe_network(Step *step)
{
    const json_t *args = step->request->args, *network = json_object_get(args, "network");
    const char *from = json_get_string(args, "from");
    g_autoptr(Policy) policy = engine_policy(step->request->engine);
    if (!json_is_object(network) && !from && g_strcmp0(policy->default_egress, "any") == 0)
        step_add_effect(step, CLASS_CONTAINED, "sandbox.egress", NULL,
                        "Let it reach any public address, which is the policy's default.");
    if (json_is_object(network) || !from) {
        describe_secrets(step, network);
        describe_egress(step, network);
        return;
    }
    /* It gets the snapshot's egress, but its secrets are dropped. */
    g_autoptr(json_t) inherited = snapshot_network(step->request->engine, from);
    describe_egress(step, inherited);
}

void describe_joining(Step *step, const char *who, const char *network, const json_t *how)
{
    g_autofree char *aliases = words_join(json_object_get(how, "aliases"));
    step_bind(step, "network", network, identify_network);
    step_add_effect(step, CLASS_ESCALATING, "network.connect", one_value(network),
                    "Let %s reach every member of the network %s, and be reached by them%s%s.", who,
                    network ? network : "?", *aliases ? " as " : "", aliases);
}

static void describe_unknown(Step *step)
{
    const char *key;
    json_t *value;
    json_object_foreach (step->request->args, key, value)
        if (!g_strv_contains(known_keys, key) && !json_is_null(value))
            step_add_effect(step, CLASS_ESCALATING, "sandbox.create", one_value(key),
                            "Apply the setting '%s', which is among the arguments.", key);
}

static void describe_purpose(Step *step)
{
    const json_t *purpose = json_object_get(step->request->args, "purpose");
    if (json_is_object(purpose))
        step_add_effect(step, CLASS_CONTAINED, "sandbox.exec", NULL,
                        "Run what 'purpose' names. Other commands in a sandbox need no approval.");
}

void describe_create(Step *step)
{
    const json_t *args = step->request->args;
    describe_origin(step);
    describe_contents(step);
    describe_network(step);
    describe_ports(step, json_object_get(args, "ports"));
    if (json_get_string(args, "live"))
        describe_share(step, json_get_string(args, "live"), false);
    describe_mounts(step, json_object_get(args, "mounts"));
    const json_t *networks = json_object_get(args, "networks"), *wanted;
    for (size_t i = 0; (wanted = json_array_get(networks, i)); i++)
        describe_joining(step, "it", json_get_string(wanted, "name"), wanted);
    describe_unknown(step);
    describe_purpose(step);

    const char *name = json_get_string(args, "name");
    if (json_get_bool(args, "temporary") || json_get_bool(json_object_get(args, "main"), "remove"))
        step_add_effect(step, CLASS_DESTRUCTIVE, "sandbox.remove", one_value(name),
                        "Remove it when the command ends, with whatever it holds.");
    describe_ttl(step, name);
}

void describe_fork(Step *step)
{
    const json_t *args = step->request->args;
    const char *name = step->request->name;
    step_add_effect(step, CLASS_CONTAINED, "sandbox.fork", one_value(name),
                    "Clone the sandbox %s into %" G_GINT64_FORMAT
                    " more, with its egress and networks.",
                    name, json_get_integer(args, "count", 0));
    if (json_get_bool(args, "keep_secrets"))
        describe_kept_secrets(step);
    describe_purpose(step);
    if (json_get_bool(args, "temporary"))
        step_add_effect(step, CLASS_DESTRUCTIVE, "sandbox.remove", NULL,
                        "Remove any of the clones when the command ends, with whatever they hold.");
}
