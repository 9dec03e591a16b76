#include "daemon/approval/cases.h"

#include "daemon/approval/create.h"
#include "daemon/approval/words.h"
#include "govern/approval/advance.h"
#include "sandbox/mounts/volumes.h"

#define EXPORT_SENTENCE "Copy the snapshot %s, with all its memory and files, out of kosa8."

/* The route's own effect, with the name in its path as the value. */
#define ADD_OWN_EFFECT(step, class, ...)                                                           \
    step_add_effect(step, class, (step)->route->action, one_value((step)->request->name),          \
                    __VA_ARGS__)

static const char *wiping(const Step *step)
{
    return json_get_bool(step->request->args, "wipe") ? " Wipe it beyond recovery." : "";
}

static void describe_remove(Step *step)
{
    bool force = json_get_bool(step->request->args, "force");
    ADD_OWN_EFFECT(step, CLASS_DESTRUCTIVE,
                   "Remove the sandbox %s, with its disk and checkpoints, %s unapplied work.%s",
                   step->request->name, force ? "EVEN IF it has" : "unless it has", wiping(step));
}

static void describe_snapshot_remove(Step *step)
{
    bool force = json_get_bool(step->request->args, "force");
    ADD_OWN_EFFECT(step, CLASS_DESTRUCTIVE, "Remove the snapshot %s, %s sealed.%s",
                   step->request->name, force ? "EVEN IF it is" : "unless it is", wiping(step));
}

static void describe_rewind(Step *step)
{
    const char *name = step->request->name, *to = json_get_string(step->request->args, "to");
    g_autofree char *checkpoint = checkpoint_reference(name, to);
    ADD_OWN_EFFECT(step, CLASS_DESTRUCTIVE,
                   "Take the sandbox %s back to %s%s, and lose all that it did since.", name,
                   to ? "the checkpoint " : "its latest checkpoint", to ? to : "");
    step_bind(step, "checkpoint", checkpoint, identify_checkpoint);
}

static void describe_restore(Step *step)
{
    const char *snapshot = json_get_string(step->request->args, "snapshot");
    ADD_OWN_EFFECT(step, CLASS_DESTRUCTIVE,
                   "Replace all that is in the sandbox %s with the snapshot %s.",
                   step->request->name, snapshot ? snapshot : "?");
    step_bind(step, "snapshot", snapshot, identify_snapshot);
    if (json_get_bool(step->request->args, "keep_secrets"))
        describe_kept_secrets(step);
}

static void describe_renewal(Step *step)
{
    ADD_OWN_EFFECT(step, CLASS_CONTAINED, "Set the time to live of the sandbox %s.",
                   step->request->name);
    describe_ttl(step, step->request->name);
}

/* Otherwise any sandbox could be given a name under which the policy lets it be destroyed. */
static void describe_rename(Step *step)
{
    static const char *const by_name[] = { "sandbox.remove", "sandbox.rewind", "sandbox.restore" };
    const char *name = step->request->name, *to = json_get_string(step->request->args, "to");
    ADD_OWN_EFFECT(step, CLASS_CONTAINED, "Rename the sandbox %s to %s.", name, to ? to : "?");
    g_autoptr(Policy) policy = engine_policy(step->request->engine);
    for (size_t i = 0; to && i < G_N_ELEMENTS(by_name); i++) {
        g_autoptr(json_t) then = json_pack("{ss s[s]}", "action", by_name[i], "values", to);
        if (advance_covers(policy->approved_in_advance, then))
            step_add_effect(step, CLASS_DESTRUCTIVE, by_name[i], one_value(name),
                            "Under that name, %s needs no approval.", by_name[i]);
    }
}

static void describe_commit(Step *step)
{
    const char *image = json_get_string(step->request->args, "image");
    ADD_OWN_EFFECT(step, CLASS_CONTAINED, "Make an image of the sandbox %s.", step->request->name);
    g_autofree char *old = image ? identify_image(step->request->engine, image, NULL) : NULL;
    if (!old)
        return;
    step_add_effect(step, CLASS_DESTRUCTIVE, "image.remove", one_value(image),
                    "Replace the image %s with it.", image);
    step_bind(step, "image", image, identify_image);
}

static void describe_egress_change(Step *step)
{
    ADD_OWN_EFFECT(step, CLASS_CONTAINED, "Change the egress of the sandbox %s.",
                   step->request->name);
    describe_egress(step, step->request->args);
    g_autofree char *revoked = words_join(json_object_get(step->request->args, "revoke"));
    if (*revoked)
        ADD_OWN_EFFECT(step, CLASS_CONTAINED, "Withdraw its rules for %s.", revoked);
}

static void describe_port_change(Step *step)
{
    ADD_OWN_EFFECT(step, CLASS_CONTAINED, "Change the ports of the sandbox %s.",
                   step->request->name);
    describe_ports(step, json_object_get(step->request->args, "ports"));
}

/* A secret's use is approved with the sandbox, and its value, which no request holds, follows:
 * after the create, and again whenever the daemon has restarted. */
static void describe_secret(Step *step)
{
    const char *name = step->request->name, *secret = step->request->item;
    g_autoptr(json_t) network = network_of_target(step);
    g_auto(GStrv) missing = json_get_strings(network, "missing_secrets");
    if (g_strv_contains((const char *const *)missing, secret)) {
        ADD_OWN_EFFECT(step, CLASS_CONTAINED, "Supply the secret %s to %s.", secret, name);
        return;
    }
    json_t *routes = json_object_get(network, "routes");
    for (size_t i = json_array_size(routes); i-- > 0;)
        if (g_strcmp0(json_get_string(json_array_get(routes, i), "secret"), secret) != 0)
            json_array_remove(routes, i);
    step_add_effect(step, json_array_size(routes) ? CLASS_CONTAINED : CLASS_ESCALATING,
                    "secret.set", one_value(secret),
                    "Give the sandbox %s a new value of the secret %s. No request holds the value.",
                    name, secret);
    describe_secrets(step, network);
}

static void describe_rules(Step *step)
{
    g_autofree char *digest = rules_digest_of(step->request->args);
    ADD_OWN_EFFECT(step, CLASS_ESCALATING, "Replace the call rules of the sandbox %s with %s%s.",
                   step->request->name, digest ? "those whose digest is " : "none",
                   digest ? digest : "");
}

static void describe_connection(Step *step)
{
    const char *sandbox = json_get_string(step->request->args, "sandbox");
    step_bind(step, "sandbox", sandbox, identify_sandbox);
    describe_joining(step, sandbox ? sandbox : "?", step->request->name, step->request->args);
}

static void describe_push(Step *step)
{
    const char *image = json_get_string(step->request->args, "image");
    step_add_effect(step, CLASS_ESCALATING, "image.push", one_value(image),
                    "Upload the image %s to the registry in its name.", image ? image : "?");
    step_bind(step, "image", image, identify_image);
}

/* Whoever pushes holds the key, so a push is an export too. */
static void describe_snapshot_push(Step *step)
{
    const char *name = step->request->name, *image = json_get_string(step->request->args, "image");
    step_add_effect(step, CLASS_ESCALATING, "snapshot.export", one_value(name), EXPORT_SENTENCE,
                    name);
    step_add_effect(step, CLASS_ESCALATING, "snapshot.push", one_value(image),
                    "Upload it as %s, encrypted with a key of the requester's choice.",
                    image ? image : "?");
}

/* Each has a function, or else a sentence in which %s is the name in the path. */
static const struct {
    const char *action;
    void (*describe)(Step *step);
    const char *sentence;
} cases[] = {
    { "sandbox.create", describe_create },
    { "sandbox.fork", describe_fork },
    { "sandbox.remove", describe_remove },
    { "sandbox.rewind", describe_rewind },
    { "sandbox.restore", describe_restore },
    { "sandbox.ttl", describe_renewal },
    { "sandbox.rename", describe_rename },
    { "sandbox.commit", describe_commit },
    { "sandbox.egress", describe_egress_change },
    { "sandbox.port.add", describe_port_change },
    { "sandbox.rules.set", describe_rules },
    { "secret.set", describe_secret },
    { "network.connect", describe_connection },
    { "snapshot.remove", describe_snapshot_remove },
    { "snapshot.export", NULL, EXPORT_SENTENCE },
    { "snapshot.push", describe_snapshot_push },
    { "image.push", describe_push },
    { "volume.remove", NULL, "Remove the volume %s, with all its files." },
    { "image.remove", NULL, "Remove the image %s." },
    { "system.prune", NULL, "Remove the templates and layers that nothing uses." },
};

static const struct {
    const char *prefix, *kind;
    Identify *identify;
} targets[] = {
    { "/v1/sandboxes/{name}", "sandbox", identify_sandbox },
    { "/v1/snapshots/{name}", "snapshot", identify_snapshot },
    { "/v1/images/{name}", "image", identify_image },
    { "/v1/volumes/{name}", "volume", identify_volume },
};

static void describe_by_default(Step *step)
{
    const Route *route = step->route;
    const char *name = step->request->name, *item = step->request->item;
    ADD_OWN_EFFECT(step, route->class, "Do %s%s%s%s%s, with the arguments shown.%s", route->action,
                   name ? " to " : "", name ? name : "", item ? ", for " : "", item ? item : "",
                   route->raw_body ? " Data is sent with it, which this does not cover." : "");
}

void cases_describe(Step *step)
{
    const Route *route = step->route;
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (g_str_has_prefix(route->path, targets[i].prefix))
            step_bind(step, targets[i].kind, step->request->name, targets[i].identify);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        if (!g_str_equal(cases[i].action, route->action))
            continue;
        if (cases[i].describe)
            cases[i].describe(step);
        else
            ADD_OWN_EFFECT(step, route->class, cases[i].sentence, step->request->name);
        return;
    }
    describe_by_default(step);
}
