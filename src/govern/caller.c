#include "govern/caller.h"

#include <unistd.h>

#define LINEAGE_LENGTH 32

static _Thread_local const Caller *current;

Caller caller_agent(const Caller *person, const char *name, const char *lineage)
{
    Caller agent = { .kind = CALLER_AGENT, .uid = person->uid };
    g_strlcpy(agent.name, name, sizeof agent.name);
    g_strlcpy(agent.email, person->email, sizeof agent.email);
    g_snprintf(agent.owner, sizeof agent.owner, "%s/%s", person->owner, name);
    /* It follows from the name, so that a new token does not wipe the agent's history. */
    g_autofree char *own = digest_hex_of(agent.owner, strlen(agent.owner));
    own[LINEAGE_LENGTH] = '\0';
    g_strlcpy(agent.lineage, lineage ? lineage : own, sizeof agent.lineage);
    return agent;
}

Caller caller_inside(const Caller *person, const char *name, const char *id, const char *lineage)
{
    g_autofree char *mark = g_strconcat(CALLER_INSIDER_PREFIX, id, NULL);
    Caller agent = caller_agent(person, mark, lineage);
    g_snprintf(agent.name, sizeof agent.name, CALLER_INSIDER_PREFIX "%s", name);
    return agent;
}

bool caller_mark_is_remote(const char *owner)
{
    /* An email has an @, which no token's name can. */
    return owner && g_str_has_prefix(owner, CALLER_REMOTE_PREFIX) && !strchr(owner, '@');
}

bool caller_is_remote(const Caller *caller)
{
    return *caller->address || caller_mark_is_remote(caller->owner);
}

Caller caller_of_owner(const char *owner)
{
    g_auto(GStrv) parts = g_strsplit(owner && *owner ? owner : "/", "/", 2);
    Caller person = { .kind = CALLER_PERSON, .uid = geteuid(), .is_operator = !*parts[0] };
    g_strlcpy(person.name, person.is_operator ? g_get_user_name() : parts[0], sizeof person.name);
    if (caller_mark_is_remote(owner))
        person.uid = (uid_t)-1;
    else
        g_strlcpy(person.email, parts[0], sizeof person.email);
    g_strlcpy(person.owner, parts[0], sizeof person.owner);
    return parts[1] && *parts[1] ? caller_agent(&person, parts[1], NULL) : person;
}

const char *caller_actor_kind(const Caller *caller)
{
    return caller->kind == CALLER_AGENT ? "agent" : "human";
}

bool caller_is_tenant(const Caller *caller)
{
    return !caller->is_operator && caller->owner[0] != '/';
}

bool caller_owns(const Caller *caller, const char *owner)
{
    if (!caller || caller->is_operator)
        return true;
    if (!owner || !*caller->owner || !g_str_has_prefix(owner, caller->owner))
        return false;
    char next = owner[strlen(caller->owner)];
    return next == '\0' || next == '/';
}

bool caller_sees(const Caller *caller, const char *owner)
{
    return caller_owns(caller, owner) || caller->kind == CALLER_AUDITOR;
}

const Caller *caller_current(void)
{
    return current;
}

void caller_set_current(const Caller *caller)
{
    current = caller;
}
