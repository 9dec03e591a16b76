/* A sandbox's stack of checkpoints, and rewinding to one. */
#include "sandbox/time_travel/checkpoints.h"

#include "base/text.h"
#include "govern/approval/pin.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/core/seal.h"
#include "sandbox/identity.h"
#include "sandbox/operations.h"
#include "sandbox/time_travel/moment.h"

#define CHECKPOINTS_MAX 10
#define LATEST "(latest)"
#define AUTOMATIC_LABEL "auto"

static Snapshot *checkpoint_at(const Record *record, unsigned index)
{
    return g_ptr_array_index(record->checkpoints, index);
}

/* The newest that has this label or ID; with NULL, the newest of all. */
static Snapshot *find_checkpoint(const Record *record, const char *wanted)
{
    for (unsigned i = record->checkpoints->len; i-- > 0;) {
        Snapshot *checkpoint = checkpoint_at(record, i);
        if (!wanted || g_strcmp0(checkpoint->label, wanted) == 0 ||
            g_str_equal(checkpoint->name, wanted))
            return checkpoint;
    }
    return NULL;
}

static json_t *describe_checkpoint(const Snapshot *checkpoint)
{
    const Chain *memory = checkpoint->manifest->memory;
    g_autofree char *created = text_format_time(checkpoint->created);
    return json_pack("{ss ss? ss sb sb sI}", "id", checkpoint->name, "label", checkpoint->label,
                     "created", created, "sealed", checkpoint->seal != NULL, "encrypted",
                     layer_is_encrypted(checkpoint->manifest->state), "size",
                     (json_int_t)layer_size(chain_layer(memory, memory->len - 1)));
}

static bool check_label(const Record *record, const char *label, GError **error)
{
    if (!label)
        return true;
    if (!text_check_name("label", label, error))
        return false;
    if (g_regex_match_simple("^cp-[0-9]+$", label, 0, 0))
        return fail(error, "name.invalid",
                    "the label %s looks like a checkpoint's ID\nChoose another.", label);
    const Snapshot *same = find_checkpoint(record, label);
    return !same || !same->seal ||
           fail(error, "checkpoint.exists", "a sealed checkpoint has the label %s\nChoose another.",
                label);
}

static bool make_room(Record *record, const char *name, GError **error)
{
    if (record->checkpoints->len < CHECKPOINTS_MAX)
        return true;
    for (int any = 0; any <= 1; any++)
        for (unsigned i = 0; i < record->checkpoints->len; i++) {
            const Snapshot *checkpoint = checkpoint_at(record, i);
            if (!checkpoint->seal && (any || g_strcmp0(checkpoint->label, AUTOMATIC_LABEL) == 0)) {
                g_ptr_array_remove_index(record->checkpoints, i);
                return true;
            }
        }
    return fail(error, "checkpoint.conflict",
                "all %d checkpoints of %s are sealed\nUse `kosa8 snapshot create %s`, or fork it.",
                CHECKPOINTS_MAX, name, name);
}

static void expect_rewind(HeldSandbox *sandbox, const Snapshot *checkpoint)
{
    /* A spare would have to keep it decrypted. */
    if (sandbox->instance && !at_rest_encrypts(sandbox->record->profile))
        spares_expect(sandbox->engine->spares, SPARE_FOR_REWIND,
                      machine_hypervisor(sandbox->instance->machine), checkpoint->manifest);
}

static json_t *take_checkpoint(HeldSandbox *sandbox, const json_t *args, GError **error)
{
    const char *label = json_get_string(args, "label");
    g_autoptr(Record) record = record_copy(sandbox->record);
    if (!check_label(record, label, error) || !make_room(record, sandbox->name, error))
        return NULL;

    Capture capture = { .sync = json_get_bool(args, "seal"),
                        .encrypt = json_get_bool(args, "encrypt") };
    Snapshot *checkpoint = moment_take(sandbox, record, &capture, error);
    if (!checkpoint)
        return NULL;
    checkpoint->name = g_strdup_printf("cp-%" G_GINT64_FORMAT, ++record->checkpoints_taken);
    checkpoint->label = g_strdup(label);
    g_ptr_array_add(record->checkpoints, checkpoint);
    if ((json_get_bool(args, "seal") && !seal_and_record(sandbox->engine, checkpoint, error)) ||
        !moment_keep(sandbox, record, error))
        return NULL;
    expect_rewind(sandbox, checkpoint);
    json_t *result = describe_checkpoint(checkpoint);
    json_object_set_new(result, "pause_ms", json_integer((capture.pause_us + 999) / 1000));
    return result;
}

bool checkpoint_take_automatic(HeldSandbox *sandbox, GError **error)
{
    g_autoptr(json_t) args = json_pack("{ss}", "label", AUTOMATIC_LABEL);
    g_autoptr(json_t) taken = take_checkpoint(sandbox, args, error);
    return taken != NULL;
}

json_t *sandbox_checkpoint(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = {
        { "label", FIELD_STRING }, { "seal", FIELD_BOOLEAN }, { "encrypt", FIELD_BOOLEAN }, { 0 }
    };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    return sandbox ? take_checkpoint(sandbox, args, error) : NULL;
}

json_t *sandbox_checkpoints(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    if (!sandbox)
        return NULL;
    g_autoptr(Record) record = sandbox_record(sandbox);
    json_t *list = json_array();
    for (unsigned i = 0; i < record->checkpoints->len; i++)
        json_array_append_new(list, describe_checkpoint(checkpoint_at(record, i)));
    return json_pack("{so}", "checkpoints", list);
}

char *checkpoint_reference(const char *sandbox, const char *checkpoint)
{
    return g_strconcat(sandbox, "/", checkpoint ? checkpoint : LATEST, NULL);
}

/* Borrowed. */
static Snapshot *need_checkpoint(const Record *record, const char *name, const char *to,
                                 GError **error)
{
    Snapshot *checkpoint = find_checkpoint(record, to);
    if (!checkpoint && to)
        return fail_null(error, "checkpoint.not_found",
                         "%s has no checkpoint '%.80s'\nRun `kosa8 checkpoints %s` to see them.",
                         name, to, name);
    if (!checkpoint)
        return fail_null(error, "checkpoint.not_found",
                         "%s has no checkpoint\nMake one with `kosa8 checkpoint %s`.", name, name);
    g_autofree char *reference = checkpoint_reference(name, to);
    return pin_check("checkpoint", reference, checkpoint->name, error) ? checkpoint : NULL;
}

char *identify_checkpoint(Engine *engine, const char *name, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(name, "/", 2);
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, parts[0], error);
    if (!sandbox)
        return NULL;
    g_autoptr(Record) record = sandbox_record(sandbox);
    const char *to = g_str_equal(parts[1], LATEST) ? NULL : parts[1];
    const Snapshot *checkpoint = need_checkpoint(record, parts[0], to, error);
    return checkpoint ? g_strdup(checkpoint->name) : NULL;
}

json_t *sandbox_rewind(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "to", FIELD_STRING },
                                    { "drop_secrets", FIELD_BOOLEAN },
                                    { "disk_only", FIELD_BOOLEAN },
                                    { "protect_work", FIELD_BOOLEAN },
                                    { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    if (!sandbox)
        return NULL;
    const char *to = json_get_string(args, "to");
    g_autoptr(Snapshot) checkpoint =
        snapshot_ref(need_checkpoint(sandbox->record, name, to, error));
    if (!checkpoint)
        return NULL;
    json_t *result =
        moment_return_to(sandbox, checkpoint, args, json_get_bool(args, "drop_secrets"), error);
    if (!result)
        return NULL;
    expect_rewind(sandbox, checkpoint);
    json_object_set_new(result, "checkpoint", describe_checkpoint(checkpoint));
    return result;
}
