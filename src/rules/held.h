/* held.h - calls that wait for a person. They are kept in memory, so a restart forgets them.
 *
 * Nothing blocks: the agent is told to repeat the call, and an approval lets one repeat through.
 * Any thread may call these. */
#pragma once

#include "base/json.h"

#define HELD_LIFE_MS (INT64_C(10) * 60 * 1000)
#define HELD_MAX_FOR_ONE_AGENT 32
#define HELD_MAX_COUNT 1024
/* A person must be able to read all that they approve. */
#define HELD_MAX_ARGUMENTS_SIZE ((size_t)256 << 10)

typedef struct {
    const char *agent;
    const char *owner;  /* the mark of the agent or its sandbox, which says who may see the call */
    const char *server; /* an MCP server, or the host of an HTTP call */
    const char *tool;
    const char *rule; /* that asked; no part of the binding */
    const json_t *arguments;
} HeldCall;

/* Whether this very call has an approval, which is then used up. */
MUST_USE bool held_spend(const HeldCall *call);
/* Always fails: with "call.required", naming the ID to approve, or because a limit is reached. */
bool held_hold(const HeldCall *call, GError **error);

/* The oldest first: [{id, agent, owner, server, tool, rule, arguments, digest, created, expires,
 * approved}]. Both return a new reference. */
json_t *held_list(void);
json_t *held_find(const char *id, GError **error);
/* An approval lasts HELD_LIFE_MS from now. A refusal forgets the call. */
MUST_USE bool held_answer(const char *id, bool approved, GError **error);

/* What a person signs to approve `held`, an entry of held_list(). The caller frees it. */
char *held_statement(const json_t *held);

/* For tests: lets this much time pass. */
void held_advance_clock(int64_t milliseconds);
