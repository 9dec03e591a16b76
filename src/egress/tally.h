/* tally.h - what a guest was allowed and denied, counted within a fixed size. Not thread-safe. */
#pragma once

#include "base/writer.h"
#include "egress/rule.h"

#define EGRESS_WORD_SIZE 24
#define EGRESS_EXCERPT_SIZE 256

typedef enum {
    EVENT_ALLOWED,
    EVENT_DENIED,
    EVENT_FAKED, /* answered by fakenet */
    EVENT_SPENT, /* charged to the budget of the route in `rule` */
    EVENT_KIND_COUNT,
} EgressEventKind;

/* All text is printable ASCII. What does not apply is empty, or 0. */
typedef struct {
    EgressEventKind kind;
    char protocol[EGRESS_WORD_SIZE], method[EGRESS_WORD_SIZE], reason[EGRESS_WORD_SIZE];
    char name[EGRESS_NAME_SIZE];
    char rule[EGRESS_RULE_SIZE]; /* that allowed it, or that would */
    char path[EGRESS_EXCERPT_SIZE], data[EGRESS_EXCERPT_SIZE];
    uint32_t address;
    uint16_t port;
    uint64_t size;
    uint64_t count;
} EgressEvent;

/* Fills a field from any bytes: cuts what does not fit, and writes the unprintable as \xNN. */
void egress_event_fill(char *field, size_t capacity, Reader bytes);
/* `text` may be NULL. */
void egress_event_fill_text(char *field, size_t capacity, const char *text);
#define EVENT_SET(event, field, text)                                                              \
    egress_event_fill_text((event)->field, sizeof(event)->field, text)

void egress_event_encode(const EgressEvent *event, Writer *out);
MUST_USE bool egress_event_decode(Reader bytes, EgressEvent *ret);

typedef struct {
    size_t capacity;
    GArray *events;    /* of EgressEvent, oldest first; NULL while there are none */
    uint64_t overflow; /* the sum of the counts that found no room */
} EgressTally;

/* The entry that differs from `event` in its count at most, or NULL. */
EgressEvent *egress_tally_find(const EgressTally *tally, const EgressEvent *event);
/* Adds to that entry, or makes it. Returns false if there was no room. */
bool egress_tally_add(EgressTally *tally, const EgressEvent *event);
size_t egress_tally_size(const EgressTally *tally);
const EgressEvent *egress_tally_at(const EgressTally *tally, size_t index);
/* Empties it, and keeps its capacity. */
void egress_tally_clear(EgressTally *tally);
