/* pins.h - compares what a server offers with what a person approved. No I/O.
 *
 * A server's record has two objects by tool name. An entry of "offered" is {digest, definition}, or
 * {digest, problem} if it is unusable. An entry of "pins" is {digest, definition, by, time}. */
#pragma once

#include "base/json.h"

typedef enum {
    PIN_GONE, /* or never there */
    PIN_UNUSABLE,
    PIN_NEW,
    PIN_CHANGED,
    PIN_HOLDS,
} PinState;

/* A new "offered", from the server's list. `earlier` only saves checking a definition again. */
json_t *pins_survey(const json_t *tools, const json_t *earlier);

PinState pins_state(const json_t *record, const char *tool);
const char *pins_state_word(PinState state);
/* The pinned definition, if the server offers exactly that; or NULL. Borrowed. */
json_t *pins_definition(const json_t *record, const char *tool);
/* [{tool, state, digest, problem?, offered?, pinned?, by?, time?}], by name. */
json_t *pins_describe(const json_t *record);

/* What a person signs to accept `digests`, an object by tool. It holds the record's "id" and
 * "serial", so the signature serves once. The caller frees it. */
char *pins_statement(const json_t *record, const json_t *digests);
/* The record with those pins. Fails with "pin.conflict" unless each is what is offered. */
json_t *pins_accept(const json_t *record, const json_t *digests, const char *by, GError **error);
