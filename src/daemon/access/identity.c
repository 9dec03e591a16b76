#include "daemon/access/identity.h"

#include "base/text.h"
#include "govern/token.h"

#define BEARER "Bearer "

static bool is_account_of(const Person *person, const Caller *peer)
{
    guint64 uid;
    if (!person->user)
        return false;
    return g_ascii_string_to_unsigned(person->user, 10, 0, UINT32_MAX, &uid, NULL)
               ? uid == peer->uid
               : g_str_equal(person->user, peer->name);
}

/* NULL also if one is listed by number and another by name. */
static const Person *person_at(const Policy *policy, const Caller *peer)
{
    const Person *found = NULL;
    for (unsigned i = 0; i < policy->people->len; i++) {
        if (!is_account_of(policy->people->pdata[i], peer))
            continue;
        if (found)
            return NULL;
        found = policy->people->pdata[i];
    }
    return found;
}

static bool resolve_person(const Policy *policy, Caller *caller, GError **error)
{
    const Person *person =
        *caller->owner ? policy_person(policy, caller->owner) : person_at(policy, caller);
    g_strlcpy(caller->email, person ? person->email : "", sizeof caller->email);
    if (caller->is_operator)
        return true;
    if (!person || !person->user)
        return fail(error, "daemon.denied",
                    "this daemon's policy does not list %s as one person's `user`\nAsk whoever "
                    "keeps the policy, or set KOSA8_TOKEN.",
                    caller->name);
    caller->kind = person->auditor ? CALLER_AUDITOR : CALLER_PERSON;
    g_strlcpy(caller->name, person->email, sizeof caller->name);
    g_strlcpy(caller->owner, person->email, sizeof caller->owner);
    return true;
}

/* An agent can do nothing that its person no longer could. */
static bool check_person_behind(const Policy *policy, const Caller *agent, GError **error)
{
    const Person *person = policy_person(policy, agent->email);
    if (caller_mark_is_remote(agent->owner))
        return fail(error, "remote.denied",
                    "a remote token's bearer has no agents\nUse an agent's token, from `kosa8 "
                    "token new` on the server.");
    return !caller_is_tenant(agent) || (person && person->user && !person->auditor) ||
           fail(error, "token.denied",
                "this agent acts for %s, whom the policy does not let act here\nAsk whoever keeps "
                "the policy.",
                agent->email);
}

static bool resolve_token(Store *tokens, const char *header, Caller *ret, json_t **ret_grant,
                          GError **error)
{
    if (g_ascii_strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return fail(error, "token.denied",
                    "the Authorization header holds no token\nSend \"Bearer TOKEN\".");
    header += strlen(BEARER);
    return token_identify(tokens, header + strspn(header, " "), ret, ret_grant, error);
}

static bool lower_to_agent(Caller *caller, const char *name, GError **error)
{
    if (!text_check_name("agent's name", name, error))
        return false;
    *caller = caller_agent(caller, name, NULL);
    return true;
}

bool identity_resolve(const Policy *policy, Store *tokens, const Caller *peer,
                      const Credentials *shown, Caller *ret, json_t **ret_grant, GError **error)
{
    *ret = *peer;
    *ret_grant = NULL;
    bool known;
    if (shown->authorization)
        known = resolve_token(tokens, shown->authorization, ret, ret_grant, error);
    else if (*peer->token)
        known = token_recall(tokens, peer->token, ret, ret_grant, error);
    else if (*peer->address)
        known = fail(error, "token.denied",
                     "over TLS, every request needs a token\nSet KOSA8_TOKEN to one from `kosa8 "
                     "token new NAME --role remote` on the server.");
    else
        known = peer->kind == CALLER_AGENT || resolve_person(policy, ret, error);
    if (known && shown->agent && ret->kind != CALLER_AGENT)
        known = lower_to_agent(ret, shown->agent, error);
    g_strlcpy(ret->address, peer->address, sizeof ret->address);
    return known && (ret->kind != CALLER_AGENT || check_person_behind(policy, ret, error));
}
