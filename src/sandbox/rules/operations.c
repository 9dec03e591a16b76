#include "base/lock.h"
#include "base/text.h"
#include "govern/caller.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/core/classification.h"
#include "sandbox/core/state.h"
#include "sandbox/rules.h"
#include "sandbox/rules/desk.h"

/* Compiles `document`, unless `known` is that one. A NULL document gives NULL. */
static bool compile(const json_t *document, RuleSet *known, RuleSet **ret, GError **error)
{
    if (known && json_equal(rule_set_document(known), document))
        *ret = rule_set_ref(known);
    else
        *ret = document ? rule_set_new(document, error) : NULL;
    return *ret || !document;
}

static Terms *policy_terms(Engine *engine, GError **error)
{
    static GMutex lock;
    static RuleSet *last;
    g_autoptr(Policy) policy = engine_policy(engine);
    g_autoptr(Terms) terms = terms_new();
    terms->home = engine->home;
    terms->audit = engine->audit;
    LOCK_SCOPE(&lock);
    if (!compile(policy->rules, last, &terms->layers.sets[LAYER_POLICY], error))
        return NULL;
    rule_set_unref(last);
    last = rule_set_ref(terms->layers.sets[LAYER_POLICY]);
    return g_steal_pointer(&terms);
}

static Terms *sandbox_terms(Sandbox *sandbox, GError **error)
{
    g_autoptr(Record) record = sandbox_record(sandbox);
    g_autoptr(Terms) old = desk_terms(network_desk(sandbox->network));
    g_autoptr(Terms) terms = policy_terms(sandbox->engine, error);
    const char *lineage = json_get_string(record->profile, "lineage");
    if (!terms ||
        !compile(json_object_get(record->profile, "rules"),
                 old ? old->layers.sets[LAYER_OWN] : NULL, &terms->layers.sets[LAYER_OWN], error))
        return NULL;
    terms->in_sandbox = true;
    terms->who = json_pack("{ss ss ss so* ss*}", "lineage", lineage ? lineage : record->id, "id",
                           record->id, "name", sandbox->name, "ancestors",
                           json_deep_copy(json_object_get(record->profile, "ancestors")), "owner",
                           json_get_string(record->profile, "owner"));
    return g_steal_pointer(&terms);
}

static Terms *named_terms(Engine *engine, const char *name, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    return sandbox ? sandbox_terms(sandbox, error) : NULL;
}

/* An agent does not own the sandbox that it runs in, yet is bound by that one's rules. */
static Sandbox *sandbox_around(Engine *engine, const char *name, GError **error)
{
    const Caller *caller = caller_current();
    caller_set_current(NULL);
    Sandbox *sandbox = sandbox_find(engine, name, error);
    caller_set_current(caller);
    return sandbox;
}

bool rules_read_agent(Engine *engine, const char *owner, json_t **ret, GError **error)
{
    g_autoptr(json_t) agents = store_list(engine->depot->store, RULES_AGENT_KIND, error);
    json_t *agent = json_object_get(agents, owner);
    *ret = NULL;
    if (agent && json_get_integer(agent, "version", 0) != RULES_AGENT_VERSION)
        return fail(error, "agent.incompatible", "this agent was set up by a later kosa8");
    *ret = json_incref(agent);
    return agents != NULL;
}

static Terms *maker_terms(Engine *engine, const CallMaker *maker, GError **error)
{
    if (maker->sandbox) {
        g_autoptr(Sandbox) sandbox = sandbox_around(engine, maker->sandbox, error);
        return sandbox ? sandbox_terms(sandbox, error) : NULL;
    }
    Terms *terms = policy_terms(engine, error);
    if (!terms)
        return NULL;
    g_autofree char *usual = g_strconcat("agent:", maker->agent, NULL);
    const char *lineage = maker->lineage ? maker->lineage : usual;
    terms->layers.sets[LAYER_OWN] = rule_set_ref(maker->own);
    const Caller *caller = caller_current();
    terms->who = json_pack("{ss ss ss ss*}", "lineage", lineage, "id", lineage, "name",
                           maker->agent, "owner", caller && *caller->owner ? caller->owner : NULL);
    return terms;
}

bool engine_decide_call(Engine *engine, const CallMaker *maker, RuleQuestion question,
                        RuleDecision *ret, GError **error)
{
    g_autoptr(Terms) terms = maker_terms(engine, maker, error);
    *ret = (RuleDecision){ .effect = EFFECT_DENY, .rule = RULE_NO_ANSWER };
    if (!terms)
        return false;
    if (terms->layers.sets[LAYER_OWN] || terms->layers.sets[LAYER_POLICY])
        return terms_decide(terms, question, NULL, ret, error);
    bool held = question.asks && !question.approved;
    *ret = (RuleDecision){ .effect = held ? EFFECT_ASK : EFFECT_ALLOW, .layer = LAYER_POLICY };
    g_strlcpy(ret->rule, held ? question.asks : "", sizeof ret->rule);
    return true;
}

void engine_report_call(Engine *engine, const CallMaker *maker, int64_t entry, RuleOutcome outcome)
{
    g_autoptr(Terms) terms = entry ? maker_terms(engine, maker, NULL) : NULL;
    if (terms)
        terms_report(terms, entry, outcome);
}

static bool enforce(Sandbox *sandbox, bool running, bool *ret_prepare, GError **error)
{
    LOCK_SCOPE(desk_revision_lock(network_desk(sandbox->network)));
    g_autoptr(Terms) terms = sandbox_terms(sandbox, error);
    return terms && network_set_terms(sandbox->network, terms, running, ret_prepare, error);
}

bool rules_enforce(Sandbox *sandbox, bool *ret_prepare, GError **error)
{
    return enforce(sandbox, true, ret_prepare, error);
}

static bool refresh(Sandbox *sandbox, GError **error)
{
    g_mutex_lock(&sandbox->lock);
    g_autoptr(Channel) channel = sandbox->channel ? channel_ref(sandbox->channel) : NULL;
    g_mutex_unlock(&sandbox->lock);
    bool prepare = false;
    if (!enforce(sandbox, channel != NULL, &prepare, error) ||
        (prepare && !sandbox_save(sandbox, error)))
        return false;
    /* The rules hold whether or not a guest takes the CA. */
    g_autoptr(GError) problem = NULL;
    if (prepare && !network_prepare_guest(sandbox->network, channel, &problem))
        g_message("%s may lack its certificates: %s", sandbox->name, problem->message);
    return true;
}

void rules_catch_up(Sandbox *sandbox)
{
    g_autoptr(GError) error = NULL;
    if (!refresh(sandbox, &error))
        g_message("cannot revise the rules of %s: %s", sandbox_name(sandbox), error->message);
}

static void refresh_one(void *sandbox, void *context)
{
    rules_catch_up(sandbox);
}

/* All at once, so that a guest which stalls cannot keep another under the old rules. */
void engine_rules_changed(Engine *engine)
{
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    GThreadPool *workers = g_thread_pool_new(refresh_one, NULL, -1, FALSE, NULL);
    for (unsigned i = 0; i < sandboxes->len; i++)
        g_thread_pool_push(workers, g_ptr_array_index(sandboxes, i), NULL);
    g_thread_pool_free(workers, FALSE, TRUE);
}

static bool reads_host_history(const json_t *document)
{
    return g_strcmp0(json_get_string(document, "history"), "host") == 0;
}

bool rules_check_own(const json_t *document, GError **error)
{
    g_autoptr(RuleSet) set = rule_set_new(document, error);
    const Caller *caller = caller_current();
    /* Each decision would tell of the arguments of other people's calls. */
    if (set && caller && caller_is_tenant(caller) && reads_host_history(document))
        return fail(error, "rules.denied",
                    "on a shared daemon, 'history: host' would read other people's calls\n"
                    "Write 'history: lineage', or have the rules put in the policy.");
    return set != NULL;
}

static bool store_rules(json_t *profile, const json_t *document, GError **error)
{
    return rules_check_own(document, error) &&
           json_object_set_new(profile, "rules", json_deep_copy(document)) == 0;
}

/* The agent can copy all that is in its sandbox to the new one, which so needs the same care. */
static bool inherit_from_sandbox(Engine *engine, json_t *profile, const char *name, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_around(engine, name, error);
    if (!sandbox)
        return false;
    g_autoptr(Record) record = sandbox_record(sandbox);
    const char *level = classification_higher(engine, json_get_string(profile, "classification"),
                                              json_get_string(record->profile, "classification"));
    if (level)
        json_object_set_new(profile, "classification", json_string(level));
    if (at_rest_encrypts(record->profile))
        json_object_set_new(profile, "encrypted", json_true());
    const json_t *own = json_object_get(record->profile, "rules");
    return !own || store_rules(profile, own, error);
}

/* The agent's own rules, which no sandbox of its making may shed. */
static bool inherit(Engine *engine, json_t *profile, const Caller *agent, GError **error)
{
    if (g_str_has_prefix(agent->name, CALLER_INSIDER_PREFIX))
        return inherit_from_sandbox(engine, profile, &agent->name[strlen(CALLER_INSIDER_PREFIX)],
                                    error);
    g_autoptr(json_t) record = NULL;
    if (!rules_read_agent(engine, agent->owner, &record, error))
        return false;
    const json_t *own = json_object_get(record, "rules");
    return !own || store_rules(profile, own, error);
}

bool rules_settle(Engine *engine, json_t *profile, const json_t *requested, GError **error)
{
    const Caller *caller = caller_current();
    if (!caller || caller->kind != CALLER_AGENT)
        return !requested || store_rules(profile, requested, error);
    if (requested)
        return fail(error, "rules.denied",
                    "an agent cannot choose the rules of a sandbox\nAsk a person to set them.");
    return inherit(engine, profile, caller, error);
}

static bool is_of(const json_t *profile, const char *lineage)
{
    return g_strcmp0(json_get_string(profile, "lineage"), lineage) == 0;
}

/* Whether anyone who remains could be judged by the calls of a profile's lineage. */
static bool history_is_needed(Engine *engine, const json_t *profile, const char *lineage)
{
    const Caller *caller = caller_current();
    Caller owner = caller_of_owner(json_get_string(profile, "owner"));
    g_autoptr(Policy) policy = engine_policy(engine);
    bool needed = (caller && caller->kind == CALLER_AGENT) || g_str_equal(owner.lineage, lineage) ||
                  reads_host_history(policy->rules) ||
                  reads_host_history(json_object_get(profile, "rules"));
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    for (unsigned i = 0; !needed && i < sandboxes->len; i++) {
        g_autoptr(Record) record = sandbox_record(g_ptr_array_index(sandboxes, i));
        needed = is_of(record->profile, lineage);
    }
    g_autoptr(GPtrArray) snapshots = engine_snapshots(engine);
    for (unsigned i = 0; !needed && i < snapshots->len; i++)
        needed = is_of(((const Snapshot *)g_ptr_array_index(snapshots, i))->profile, lineage);
    return needed;
}

bool rules_wipe_history(Engine *engine, const json_t *profile, json_t *result, GError **error)
{
    const char *lineage = json_get_string(profile, "lineage");
    bool kept = false;
    if (lineage &&
        !terms_erase_history(engine->home, lineage, !history_is_needed(engine, profile, lineage),
                             &kept, error)) {
        g_prefix_error(error, "it was removed, but its calls are not erased: ");
        return false;
    }
    json_object_set_new(result, "history_kept", json_boolean(kept));
    if (kept)
        add_notice(result, "Its calls stay in the history, with their arguments, since a relative, "
                           "an agent or rules for the whole host are still judged by them.");
    return true;
}

void rules_note_ancestor(json_t *profile, const char *id)
{
    if (!json_is_array(json_object_get(profile, "ancestors")))
        json_object_set_new(profile, "ancestors", json_array());
    json_t *ancestors = json_object_get(profile, "ancestors");
    json_array_append_new(ancestors,
                          json_pack("{ss sI}", "id", id, "until", (json_int_t)g_get_real_time()));
    if (json_array_size(ancestors) > RULES_MAX_ANCESTORS)
        json_array_remove(ancestors, 0);
}

json_t *rules_describe(const json_t *document)
{
    g_autofree char *text = document ? json_canonical(document) : NULL;
    g_autofree char *digest = text ? digest_hex_of(text, strlen(text)) : NULL;
    return digest ? json_pack("{ss}", "digest", digest) : json_null();
}

json_t *sandbox_rules(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Terms) terms = named_terms(engine, name, error);
    if (!terms)
        return NULL;
    const RuleSet *own = terms->layers.sets[LAYER_OWN], *policy = terms->layers.sets[LAYER_POLICY];
    return json_pack("{ss ss? so? so?}", "name", name, "digest", own ? rule_set_digest(own) : NULL,
                     "rules", own ? json_deep_copy(rule_set_document(own)) : NULL, "policy_rules",
                     policy ? json_deep_copy(rule_set_document(policy)) : NULL);
}

json_t *sandbox_set_rules(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "rules", FIELD_OBJECT, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    if (!sandbox)
        return NULL;
    g_autoptr(Record) record = record_copy(sandbox->record);
    if (!store_rules(record->profile, json_object_get(args, "rules"), error) ||
        !sandbox_update(sandbox, record, error) || !refresh(sandbox, error))
        return NULL;
    return sandbox_rules(engine, name, NULL, error);
}

json_t *sandbox_call_history(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "before", FIELD_INTEGER },
                                    { "limit", FIELD_INTEGER },
                                    { 0 } };
    if (!json_check_fields(args, fields, error))
        return NULL;
    int64_t limit = json_get_integer(args, "limit", RULES_HISTORY_PAGE);
    g_autoptr(Terms) terms = named_terms(engine, name, error);
    json_t *calls = terms ? terms_history(terms, json_get_integer(args, "before", 0),
                                          (unsigned)CLAMP(limit, 0, RULES_HISTORY_PAGE), error)
                          : NULL;
    return calls ? json_pack("{ss so}", "lineage", json_get_string(terms->who, "lineage"), "calls",
                             calls)
                 : NULL;
}
