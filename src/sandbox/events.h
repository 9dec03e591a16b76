/* events.h - what has just happened, for clients that watch. The audit log is the record. */
#pragma once

#include "sandbox/sandbox.h"

#define EVENTS_KEPT 1024

/* Takes `detail`, an object or NULL. */
void events_publish(Sandbox *sandbox, const char *action, json_t *detail);
/* An audited action that succeeded. Only those on images, volumes and networks are events. */
void events_publish_action(const char *action, const char *target, const char *owner);

typedef struct {
    uint64_t next;
    int64_t since, until; /* microseconds since 1970; 0 for no limit */
} EventWatch;

/* {since_us?, until_us?}. Without `since_us` it starts now. */
MUST_USE bool events_watch(const json_t *args, EventWatch *ret, GError **error);
/* Sends each event that the caller may see as a stdout frame of JSON, until its time is up or the
 * client goes. */
void events_serve(EventWatch *watch, int client);
