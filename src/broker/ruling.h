/* ruling.h - one request to a governed host: asks the daemon, holds the permit, reports the end. */
#pragma once

#include "broker/refusal.h"
#include "broker/scrub.h"
#include "egress/route.h"
#include "http/connection.h"

/* Requests to governed hosts that have yet to be answered, each with its body in memory. */
#define RULING_MAX_AT_ONCE 256

typedef struct Ruling Ruling;

Ruling *ruling_new(const EgressPlace *place);
/* Reports the outcome, if that is still to do. */
void ruling_free(Ruling *ruling);

/* Reads the whole body, frames `request` by its length and has it judged. *ret_body lasts as long
 * as the ruling. */
Refusal ruling_seek(Ruling *ruling, HttpHead *request, HttpConnection *guest, Scrubber *strays,
                    Reader *ret_body);
/* Just before the request is written: whether the permit is for this very one, and still good. */
MUST_USE bool ruling_redeem(Ruling *ruling, const HttpHead *request, Reader body);
void ruling_answered(Ruling *ruling, unsigned status);

/* After REFUSAL_RULE: {code, message, fix, rule}, for the guest. `ruling` may be NULL. */
const json_t *ruling_denial(const Ruling *ruling);
