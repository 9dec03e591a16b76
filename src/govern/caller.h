/* caller.h - who is asking, and what is theirs. */
#pragma once

#include <sys/types.h>

#include "crypto/digest.h"

#define CALLER_NAME_CAPACITY 256
#define CALLER_OWNER_CAPACITY (2 * CALLER_NAME_CAPACITY)
#define TOKEN_ID_LENGTH 12
/* Starts the name of the agent inside a sandbox. No other agent's name holds a colon. */
#define CALLER_INSIDER_PREFIX "sandbox:"
/* Starts the name and the mark of a person whom only a token vouches for. */
#define CALLER_REMOTE_PREFIX "remote:"
#define CALLER_ADDRESS_CAPACITY 64

typedef enum {
    TOKEN_FOR_AGENT,
    TOKEN_FOR_REMOTE, /* a person at another machine */
    TOKEN_FOR_METRICS,
} TokenRole;

typedef enum {
    CALLER_PERSON,
    CALLER_AGENT,
    CALLER_AUDITOR, /* a person who sees everything and changes nothing */
} CallerKind;

/* It holds no pointer, so it may be copied. */
typedef struct {
    CallerKind kind;
    uid_t uid;
    bool is_operator;                 /* the daemon's own user, in person, to whom all is open */
    char name[CALLER_NAME_CAPACITY];  /* in the log: an email, a login name or an agent's name */
    char email[CALLER_NAME_CAPACITY]; /* of the person, or the agent's person; empty if unlisted */
    /* Marks what it makes: empty for the daemon's own user, an email for anyone else, and for an
     * agent its person's mark, "/" and its name. */
    char owner[CALLER_OWNER_CAPACITY];

    char token[TOKEN_ID_LENGTH + 1];     /* its token's ID. With none, it has no grant. */
    char lineage[DIGEST_HEX_LENGTH + 1]; /* that an agent's sandboxes join */

    TokenRole role;                        /* of its token, if it has one */
    char address[CALLER_ADDRESS_CAPACITY]; /* that it came from over TCP, or empty */
} Caller;

/* The person behind a mark (NULL: empty), or its agent if it names one, with no token. */
Caller caller_of_owner(const char *owner);
/* An agent of `person`, with no token. With a NULL `lineage` it has one of its own. */
Caller caller_agent(const Caller *person, const char *name, const char *lineage);
/* The agent inside one of that person's sandboxes. Its mark holds the sandbox's ID, so what is its
 * own never passes to the next sandbox of that name. */
Caller caller_inside(const Caller *person, const char *name, const char *id, const char *lineage);

/* Whether a mark (NULL: empty) is that of a remote token's person, or of one of its agents. */
bool caller_mark_is_remote(const char *owner);
/* Whether its files are on another machine. */
bool caller_is_remote(const Caller *caller);

/* "human" or "agent", as the audit log says it. */
const char *caller_actor_kind(const Caller *caller);
/* Whether it is, or acts for, someone other than the daemon's own user. */
bool caller_is_tenant(const Caller *caller);
/* Whether something with this mark (NULL: empty) is the caller's or one of its agents'. A NULL
 * caller is kosa8 itself, which owns everything. */
bool caller_owns(const Caller *caller, const char *owner);
/* The same, but an auditor sees all. */
bool caller_sees(const Caller *caller, const char *owner);

/* Whose request this thread is serving, or NULL. The gate sets it, so that no operation can look
 * up another's sandbox, whichever argument names it. */
const Caller *caller_current(void);
void caller_set_current(const Caller *caller);
