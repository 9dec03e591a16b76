#include "daemon/approval/step.h"

#include "daemon/approval/cases.h"

typedef struct {
    const char *kind;
    char *name;
    Identify *identify;
    bool looked_up;
    char *identity; /* if it was looked up, and found */
} Thing;

static void thing_clear(void *thing)
{
    g_free(((Thing *)thing)->name);
    g_free(((Thing *)thing)->identity);
}

Step *step_new(const Route *route, const Request *request)
{
    Step *step = g_new(Step, 1);
    *step = (Step){ route, request, json_array(), g_array_new(false, false, sizeof(Thing)),
                    CLASS_CONTAINED };
    g_array_set_clear_func(step->things, thing_clear);
    cases_describe(step);
    return step;
}

void step_free(Step *step)
{
    json_decref(step->effects);
    g_array_unref(step->things);
    g_free(step);
}

void step_add_effect(Step *step, RouteClass class, const char *action, json_t *values,
                     const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    /* An effect that JSON refused would be lost, and with it the need for approval. */
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_array_append_new(step->effects, json_pack("{ss ss so ss}", "action", action, "class",
                                                   route_class_name(class), "values",
                                                   values ? values : json_array(), "text", valid));
    step->class = MAX(step->class, class);
}

void step_bind(Step *step, const char *kind, const char *name, Identify *identify)
{
    Thing thing = { kind, g_strdup(name), identify };
    if (name)
        g_array_append_val(step->things, thing);
}

const char *step_bind_now(Step *step, const char *kind, const char *name, Identify *identify)
{
    Thing thing = { kind, g_strdup(name), identify, true,
                    identify(step->request->engine, name, NULL) };
    g_array_append_val(step->things, thing);
    return thing.identity;
}

static json_t *spell_thing(const Thing *thing, const char *identity)
{
    return json_pack("{ss ss ss}", "kind", thing->kind, "name", thing->name, "identity", identity);
}

json_t *step_pins(const Step *step)
{
    json_t *pins = json_array();
    for (unsigned i = 0; i < step->things->len; i++) {
        const Thing *thing = &g_array_index(step->things, Thing, i);
        if (thing->looked_up)
            json_array_append_new(pins,
                                  spell_thing(thing, thing->identity ? thing->identity : "absent"));
    }
    return pins;
}

json_t *step_identify(const Step *step, const char *unbuilt, GError **error)
{
    g_autoptr(json_t) bound = json_array();
    for (unsigned i = 0; i < step->things->len; i++) {
        const Thing *thing = &g_array_index(step->things, Thing, i);
        g_autoptr(GError) failure = NULL;
        g_autofree char *identity = thing->identify(step->request->engine, thing->name, &failure);
        if (!identity &&
            !(error_is(failure, "image.not_found") && g_strcmp0(thing->name, unbuilt) == 0)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        if (thing->looked_up && g_strcmp0(identity, thing->identity) != 0)
            return fail_null(error, "approval.busy", "the %s %s has just changed\nTry again.",
                             thing->kind, thing->name);
        json_array_append_new(bound, spell_thing(thing, identity ? identity : IDENTITY_UNBUILT));
    }
    return g_steal_pointer(&bound);
}
