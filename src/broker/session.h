/* session.h - one connection of the guest's, and the permission on which it currently rests. */
#pragma once

#include "broker/stream.h"
#include "egress/link.h"
#include "egress/settings.h"

/* Above kosa8-net's own limit, since a session may take a moment to notice its end. */
#define SESSION_MAX_COUNT (2 * LINK_MAX_FLOWS)
#define SESSION_LINGER_MS 5000

typedef enum {
    GRANT_NONE,
    GRANT_DIRECT,
    GRANT_DOWNLOAD,
    GRANT_UPSTREAM, /* of a route */
} GrantKind;

typedef struct {
    GrantKind kind;
    EgressTarget target; /* its name is NULL or points at `name` */
    char name[EGRESS_NAME_SIZE];
} Grant;

typedef struct {
    uint32_t id;
    EgressTarget asked; /* where the guest connected, or later asked to; it has no name */
    Stream *guest;
    Lifeline lifeline;
    int far_end; /* for kosa8-net, until session_accept() */
    Grant grant;
} Session;

/* For a LINK_OPEN. Answers it, and returns NULL, if there is no room for another. */
Session *session_new(const LinkMessage *request);
/* Refuses the LINK_OPEN if it has not been accepted. */
void broker_session_free(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, broker_session_free)

/* Each answers the LINK_OPEN, unless that is done. */
MUST_USE bool session_accept(Session *session);
void session_refuse(Session *session, LinkStatus status);
/* The guest sees a reset, and the session's waits end. Any thread may call it. */
void session_cut(Session *session);
/* Gives kosa8-net a moment to take what has been written, which a cut would discard. */
void session_drain(const Session *session);
/* Ends our side, and discards what the guest still sends, lest it see a reset and miss our answer.
 */
void session_close(Session *session);

const EgressPolicy *session_policy(const EgressSettings *settings, GrantKind kind);
/* Judges `target` by the newest settings. If they allow it, the session is cut when they no longer
 * do; a denial is reported. Reports a success too, if `announce`. */
MUST_USE bool session_admit(Session *session, GrantKind kind, const EgressTarget *target,
                            bool announce);
/* Puts new settings in force, and cuts the sessions that they do not allow. */
void sessions_apply(EgressSettings *settings);
/* Cuts those that may lead to a host which call rules have just begun to govern. */
void sessions_cut_ungoverned(const EgressSettings *settings);
/* Cuts those that may be using a secret. */
void sessions_cut_upstreams(void);
